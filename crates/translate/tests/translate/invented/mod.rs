//! Providers that nobody has seen: each has random hidden rules, and its own way to word a refusal.

mod bystander;
mod rules;

use crossdex_testkit::native::{self, Says};
use crossdex_testkit::responses::*;
use crossdex_testkit::{Value, json, usually};
use crossdex_translate::responses::parse;
use crossdex_translate::{Failure, Learner, Lesson, Target, Wire};
use fastrand::Rng;

use self::rules::{Breach, Rule, first_breach};
use crate::{read_pieces, target};

const STEPS: usize = 5;
const CAPS: [&str; 4] = [
    "max_tokens",
    "max_completion_tokens",
    "max_output_tokens",
    "maxOutputTokens",
];

#[derive(Clone, Copy, Debug)]
enum Style {
    KnownWords,
    /// A location list, a JSON pointer or a `param`, by this number.
    Path(u8),
    /// It may quote the last name of the path.
    Foreign {
        quotes_a_name: bool,
    },
    Nothing,
}

impl Style {
    fn refusal(
        self,
        Breach {
            path,
            words,
            numbers,
        }: Breach,
    ) -> Failure {
        let numbers = numbers
            .map(|(ours, most)| format!(" ({ours} > {most})"))
            .unwrap_or_default();
        let name = path
            .iter()
            .rfind(|step| step.parse::<u64>().is_err())
            .cloned()
            .unwrap_or_default();
        let (status, body) = match self {
            Self::KnownWords => (400, json!({ "error": { "message": words } })),
            Self::Path(0) => (
                422,
                json!({ "detail": [{ "loc": path, "msg": format!("Not valid{numbers}") }] }),
            ),
            Self::Path(1) => (
                400,
                json!({ "errors": [{ "source": { "pointer": format!("/{}", path.join("/")) }, "detail": format!("Rejected{numbers}") }] }),
            ),
            Self::Path(_) => (
                400,
                json!({ "error": { "param": path.join("."), "message": format!("Bad value{numbers}") } }),
            ),
            Self::Foreign {
                quotes_a_name: true,
            } => (
                400,
                json!({ "msg": format!("请求参数「{name}」不合法{numbers}") }),
            ),
            Self::Foreign { .. } => (
                400,
                json!({ "error": { "message": "Die Anfrage ist ungültig." } }),
            ),
            Self::Nothing => return Failure::from_response(400, None, ""),
        };
        Failure::from_response(status, None, &body.to_string())
    }
}

#[derive(Debug)]
struct Provider {
    wire: Wire,
    rules: Vec<Rule>,
    style: Style,
    lessons: Vec<Lesson>,
    /// The second client's requests that the provider takes as they are.
    bystanders_served: usize,
    rng: Rng,
    /// For each step.
    requests: Vec<usize>,
}

impl Provider {
    fn invent(seed: u64) -> Self {
        let mut rng = Rng::with_seed(seed);
        let wire = rng.choice(Wire::ALL).unwrap();
        let rules = (0..rng.usize(1..=4))
            .map(|_| Rule::random(&mut rng, wire))
            .collect();
        let styles = [
            Style::KnownWords,
            Style::Path(rng.u8(0..3)),
            Style::Foreign {
                quotes_a_name: rng.bool(),
            },
            Style::Nothing,
        ];
        Self {
            wire,
            rules,
            style: rng.choice(styles).unwrap(),
            lessons: Vec::new(),
            bystanders_served: 0,
            rng,
            requests: Vec::new(),
        }
    }

    fn native(&self) -> native::Wire {
        native::Wire::ALL[self.wire as usize]
    }

    fn target(&self) -> Target {
        Target {
            wire: self.wire,
            max_output_tokens: Some(20_000),
            ..target([])
        }
    }

    /// The body that it took in the end.
    fn ask(&mut self, request: &Value) -> Option<String> {
        let bytes = request.to_string();
        let request = parse(bytes.as_bytes()).unwrap();
        let mut learner = Learner::new(self.target());
        for lesson in &self.lessons {
            learner.recall(lesson, &request);
        }
        let mut attempt = learner.translate(&request);
        self.requests.push(1);
        loop {
            let body: Value = serde_json::from_slice(&attempt.body).unwrap();
            let of_the_wire = self.native().broken_rule(&body).map(|words| Breach {
                path: Vec::new(),
                words: words.to_owned(),
                numbers: None,
            });
            let Some(breach) = of_the_wire.or_else(|| first_breach(&self.rules, &body)) else {
                let has_a_cap = CAPS.iter().any(|cap| body.to_string().contains(cap));
                assert!(has_a_cap, "the user's cap is lost on {self:?}");
                assert!(
                    self.wire != Wire::Responses || body["store"] == false,
                    "{self:?}"
                );
                self.lessons.extend(learner.lessons(&request));
                return Some(body.to_string());
            };
            attempt = learner.next_attempt(&request, &self.style.refusal(breach))?;
            *self.requests.last_mut()? += 1;
        }
    }

    /// It refuses a member that is never left out, so no thread can run on it.
    fn is_hopeless(&self) -> bool {
        let is_strict = |name: &str| name == "store" || CAPS[2..].contains(&name);
        self.rules
            .iter()
            .any(|rule| matches!(rule, Rule::NoField(name) if is_strict(name)))
    }

    /// A request that the provider would have taken before it refused anything still has all that it had.
    fn serves_a_bystander(&mut self) {
        let (wire, request) = bystander::request(&mut self.rng);
        let bytes = request.to_string();
        let request = crossdex_translate::parse(wire, bytes.as_bytes()).unwrap();
        let sent_after = |lessons: &[Lesson]| {
            let mut learner = Learner::new(Target {
                wire: self.wire,
                ..target([])
            });
            for lesson in lessons {
                learner.recall(lesson, &request);
            }
            let translation = learner.translate(&request);
            assert!(
                translation.refusal.is_none(),
                "{bytes} is refused on {self:?}"
            );
            serde_json::from_slice::<Value>(&translation.body).unwrap()
        };
        let (before, after) = (sent_after(&[]), sent_after(&self.lessons));
        if first_breach(&self.rules, &before).is_some() {
            return;
        }
        assert!(
            first_breach(&self.rules, &after).is_none(),
            "{after} on {self:?}"
        );
        for mark in bystander::MARKS {
            let has_it = |body: &Value| body.to_string().contains(mark);
            assert_eq!(
                has_it(&after),
                has_it(&before),
                "{mark} in {after} on {self:?}"
            );
        }
        // A keyword that has moved into a description is no longer a member.
        let has_a_pattern = |body: &Value| body.to_string().contains(r#""pattern":"#);
        assert_eq!(
            has_a_pattern(&after),
            has_a_pattern(&before),
            "{after} on {self:?}"
        );
        self.bystanders_served += 1;
    }

    /// Whether the thread reaches its end.
    fn finishes_a_thread(&mut self) -> bool {
        let mut history = vec![
            developer("word0."),
            user("word1."),
            message(
                "user",
                json!([{ "type": "input_text", "text": "word2." }, image()]),
            ),
        ];
        let mut words = 3;
        for calls in [2, 1, 0, 1, 0] {
            let request = with(
                request(history.clone()),
                json!({ "tools": tools(), "reasoning": { "effort": "high" }, "temperature": 0.3 }),
            );
            let Some(taken) = self.ask(&request) else {
                return false;
            };
            self.serves_a_bystander();
            for word in 0..words {
                assert!(
                    taken.contains(&format!("word{word}.")),
                    "word {word} is lost on {self:?}"
                );
            }
            let says = Says {
                thought: "I think.",
                text: if calls == 0 {
                    "Done.".to_owned()
                } else {
                    String::new()
                },
                calls: vec![("exec_command".to_owned(), json!({ "cmd": "ls" })); calls],
            };
            let answer = read_pieces(
                &self.target(),
                &request,
                [self.native().stream(&says).as_bytes()],
            );
            history.extend(answer.items());
            let mut next_word = || {
                words += 1;
                format!("word{}.", words - 1)
            };
            for call in answer.calls() {
                let shown = json!([{ "type": "input_text", "text": next_word() }, image()]);
                let shown = if calls == 1 { shown } else { json!([shown[0]]) };
                history.push(output(call["call_id"].as_str().unwrap(), shown));
            }
            history.push(if calls == 0 {
                user(&next_word())
            } else {
                developer(&next_word())
            });
        }
        true
    }
}

/// Codex's own, and those of an MCP server that uses much of JSON Schema.
fn tools() -> Value {
    let awkward = [
        json!({ "id": { "type": "string", "minLength": 1, "pattern": "^a", "format": "uri" } }),
        json!({ "a": { "$ref": "#/properties/b" }, "b": { "const": "k" } }),
        json!({ "a": { "oneOf": [{ "type": "string" }, { "type": "number", "exclusiveMinimum": 0 }] } }),
        json!({ "a": { "anyOf": [{ "type": "string", "enum": ["x"] }, { "type": "null" }], "default": null } }),
        json!({ "a": { "type": "array", "items": { "type": "string" }, "uniqueItems": true } }),
        json!({ "a": { "type": "object", "propertyNames": { "pattern": "x" }, "additionalProperties": true } }),
    ];
    let simple = vec![json!({ "a": { "type": "string" } }); 4];
    let mut served: Vec<_> = awkward
        .into_iter()
        .chain(simple)
        .zip(0..)
        .map(|(schema, number)| function(&format!("t{number}"), schema))
        .collect();
    served[6]["description"] = json!("long ".repeat(220));
    served[7]["strict"] = json!(true);
    json!([
        shell(),
        custom("apply_patch"),
        namespace("mcp__lab", served)
    ])
}

#[test]
fn thread_finishes_on_nearly_every_invented_provider() {
    let count = usually(100, 1000);
    let (mut requests, mut failed) = (Vec::new(), 0);
    let mut hopeless = 0;
    let mut bystanders = 0;
    for seed in 0..count {
        let mut provider = Provider::invent(seed);
        let has_finished = provider.finishes_a_thread();
        bystanders += provider.bystanders_served;
        if provider.is_hopeless() {
            assert!(!has_finished, "{provider:?}");
            hopeless += 1;
        } else if has_finished {
            requests.append(&mut provider.requests);
        } else {
            failed += 1;
            println!(
                "seed {seed}: {:?} {:?} {:?} took {:?}",
                provider.wire, provider.style, provider.rules, provider.requests
            );
        }
    }
    let refused = requests.iter().sum::<usize>() - requests.len();
    let went_once = requests.iter().filter(|sent| **sent == 1).count();
    println!(
        "{} of {count} finished, with {:.1} refused requests for a thread of {STEPS} steps; {went_once} of {} steps went once; \
         {hopeless} refuse a cap or `store`; {bystanders} requests of a second client were unharmed",
        count - failed - hopeless,
        (refused * STEPS) as f64 / requests.len() as f64,
        requests.len()
    );
    assert!(failed * 100 <= count && requests.iter().all(|sent| *sent <= 10));
    assert!(bystanders as u64 > count);
}
