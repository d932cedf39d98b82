//! What a refusal teaches, and to whom.

use crossdex_testkit::{Value, json};
use crossdex_translate::Wire::{Anthropic, Chat, Responses};
use crossdex_translate::{Client, Failure, Learner, Lesson, Wire, parse};

use crate::trip::{asking, on};

/// Refuses each request that has one of these texts, in the body or a header, with the words beside it.
struct Provider {
    wire: Wire,
    refusals: Vec<(&'static str, &'static str)>,
    lessons: Vec<Lesson>,
}

/// What it took in the end, if anything, and after how many tries.
#[derive(Debug)]
struct Outcome {
    taken: Option<String>,
    tries: usize,
    told: usize,
}

impl Outcome {
    #[track_caller]
    fn assert_went_once_with(&self, text: &str) {
        assert!(
            self.tries == 1 && self.taken.as_ref().unwrap().contains(text),
            "{self:?}"
        );
    }
}

impl Provider {
    fn new(wire: Wire, refusals: &[(&'static str, &'static str)]) -> Self {
        Self {
            wire,
            refusals: refusals.to_vec(),
            lessons: Vec::new(),
        }
    }

    /// The member `betas` stands for that header.
    fn ask(&mut self, client: Client, thread: &'static str, wire: Wire, members: Value) -> Outcome {
        let mut request = asking(wire, members);
        let betas = request.as_object_mut().unwrap().shift_remove("betas");
        let text = request.to_string();
        let mut request = parse(wire, text.as_bytes()).unwrap();
        request.client = client;
        request.cache_key = Some(thread.into());
        request.betas = betas.and_then(|flags| flags.as_str().map(str::to_owned));
        let mut learner = Learner::new(on(self.wire));
        for lesson in &self.lessons {
            learner.recall(lesson, &request);
        }
        let mut next = Some(learner.translate(&request));
        let mut tries = 0;
        while let Some(attempt) = next {
            assert!(attempt.refusal.is_none(), "{:?}", attempt.refusal);
            tries += 1;
            let sent = format!(
                "{}{:?}",
                String::from_utf8_lossy(&attempt.body),
                attempt.headers
            );
            let Some((_, words)) = self.refusals.iter().find(|(text, _)| sent.contains(text))
            else {
                self.lessons.extend(learner.lessons(&request));
                return Outcome {
                    taken: Some(sent),
                    tries,
                    told: attempt.notices.losses.len(),
                };
            };
            next = learner.next_attempt(&request, &Failure::from_response(400, None, words));
        }
        Outcome {
            taken: None,
            tries,
            told: 0,
        }
    }
}

#[test]
fn cap_storage_residency_routing_and_safety_are_never_left_out() {
    for (wire, member, value) in [
        (Chat, "max_tokens", json!(0)),
        (Chat, "store", json!(false)),
        (Chat, "provider", json!({ "only": ["x"] })),
        (Chat, "moderation", json!({ "model": "m" })),
        (Anthropic, "inference_geo", json!("eu")),
        (Responses, "service_tier", json!("turbo")),
        (Responses, "max_output_tokens", json!(1)),
    ] {
        let named = format!("Unsupported parameter: '{member}'").leak();
        for (words, client) in [
            (&*named, Client::Agent),
            ("Bad request", Client::Agent),
            (named, Client::Program),
        ] {
            let mut provider =
                Provider::new(wire, &[(member, words), ("max_completion_tokens", words)]);
            let outcome = provider.ask(client, "a", wire, json!({ member: value }));
            assert!(
                outcome.taken.is_none() && provider.lessons.is_empty(),
                "{member}: {outcome:?}"
            );
        }
    }
}

#[test]
fn one_value_teaches_nothing_and_an_unknown_member_teaches_all() {
    let mut provider = Provider::new(
        Chat,
        &[
            (r#""seed":-5"#, "`seed` must be positive"),
            ("logit_bias", "Unknown parameter: 'logit_bias'"),
        ],
    );
    assert_eq!(
        provider
            .ask(Client::Program, "a", Chat, json!({ "seed": -5 }))
            .tries,
        2
    );
    assert_eq!(
        provider
            .ask(Client::Program, "a", Chat, json!({ "seed": -5 }))
            .tries,
        1
    );
    provider
        .ask(Client::Program, "a", Chat, json!({ "seed": 5 }))
        .assert_went_once_with(r#""seed":5"#);
    assert_eq!(
        provider
            .ask(
                Client::Program,
                "a",
                Chat,
                json!({ "logit_bias": { "1": 1 } })
            )
            .tries,
        2
    );
    provider
        .ask(
            Client::Program,
            "b",
            Chat,
            json!({ "logit_bias": {}, "seed": 5 }),
        )
        .assert_went_once_with("seed");
}

#[test]
fn one_file_costs_an_agent_only_that_file_and_a_program_its_request() {
    let words =
        "messages.0.content.0.pdf.source.base64.data: The PDF specified is password protected.";
    let reading = |files: &[&str]| {
        let blocks = files.iter().map(|data| json!({ "type": "document", "source": { "type": "base64", "media_type": "application/pdf", "data": data } }));
        json!({ "messages": [{ "role": "user", "content": Value::from_iter(blocks) }] })
    };
    let (locked, good) = ("JVBERi0xbG9ja2Vk", "JVBERi0xZ29vZA==");
    for wire in [Anthropic, Chat] {
        let mut provider = Provider::new(wire, &[(locked, words)]);
        let refused = provider.ask(Client::Program, "a", Anthropic, reading(&[locked]));
        assert!(refused.taken.is_none() && refused.tries <= 2, "{refused:?}");
        let went_on = provider.ask(Client::Agent, "b", Anthropic, reading(&[locked, good]));
        assert!(went_on.told == 1 && went_on.taken.unwrap().contains(good));
        provider
            .ask(Client::Agent, "b", Anthropic, reading(&[locked, good]))
            .assert_went_once_with(good);
        provider
            .ask(Client::Program, "c", Anthropic, reading(&[good]))
            .assert_went_once_with(good);
    }
}

#[test]
fn one_flag_costs_only_that_flag() {
    let mut provider = Provider::new(
        Anthropic,
        &[(
            "bad-2026-01-05",
            "Unexpected value(s) `bad-2026-01-05` for the `anthropic-beta` header.",
        )],
    );
    let outcome = provider.ask(
        Client::Program,
        "a",
        Anthropic,
        json!({ "betas": "good-1m, bad-2026-01-05", "top_k": 3 }),
    );
    let taken = outcome.taken.unwrap();
    assert!(
        outcome.tries == 2 && taken.contains("good-1m") && taken.contains("top_k"),
        "{taken}"
    );
    provider
        .ask(
            Client::Program,
            "b",
            Anthropic,
            json!({ "betas": "other-1" }),
        )
        .assert_went_once_with("other-1");
}

#[test]
fn guess_stays_in_its_thread_and_is_the_first_guess_in_the_next() {
    let mut provider = Provider::new(Chat, &[("0.375", "Bad request")]);
    let asked = json!({ "temperature": 0.375, "seed": 1 });
    assert!(
        provider
            .ask(Client::Program, "a", Chat, asked.clone())
            .tries
            > 2
    );
    provider
        .ask(Client::Program, "b", Chat, json!({ "temperature": 0.5 }))
        .assert_went_once_with("0.5");
    assert_eq!(provider.ask(Client::Program, "c", Chat, asked).tries, 2);
}

#[test]
fn sampling_that_is_refused_at_one_effort_is_still_sent_at_another() {
    let mut provider = Provider::new(Chat, &[("0.25", "Unsupported parameter: 'temperature'")]);
    let at =
        |effort, temperature| json!({ "reasoning_effort": effort, "temperature": temperature });
    assert_eq!(
        provider
            .ask(Client::Program, "a", Chat, at("high", 0.25))
            .tries,
        2
    );
    assert_eq!(
        provider
            .ask(Client::Program, "b", Chat, at("high", 0.25))
            .tries,
        1
    );
    provider
        .ask(Client::Program, "c", Chat, at("none", 0.75))
        .assert_went_once_with("0.75");
}
