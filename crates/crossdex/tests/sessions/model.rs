//! The scripted model. The first word of the user's message picks what it does.

use std::sync::Mutex;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc::{self, Receiver, Sender};
use std::time::Duration;

use crossdex_testkit::chat::{
    DONE, chunk, event, finish, fragment, messages, text_of, tool_names, usage,
};
use crossdex_testkit::native::{Says, Wire};
use crossdex_testkit::{Fake, Reply, Value, json};

pub struct Model {
    pub fake: Fake,
    slow_answers: Mutex<Receiver<SlowAnswer>>,
}

/// An answer that the test writes, a line at a time.
pub struct SlowAnswer(Sender<String>, Dialect);

impl SlowAnswer {
    pub fn say(&self, lines: impl IntoIterator<Item = u32>) {
        for number in lines {
            self.0
                .send(self.1.text(&format!("line {number} of the answer\n\n")))
                .unwrap();
        }
    }

    pub fn end(self) {
        let _ = self.0.send(self.1.text("the end") + &self.1.ending());
    }

    /// Whether the agent has hung up.
    pub fn is_abandoned(&self) -> bool {
        self.0.send(self.1.text(" ")).is_err()
    }
}

impl Model {
    pub fn new() -> Self {
        let (begun, slow_answers) = mpsc::channel();
        let efforts = json!({ "supported_efforts": ["low", "high"] });
        let listing = ["alpha", "beta"]
            .map(|id| json!({ "id": id, "context_length": 200_000, "reasoning": efforts }));
        Self {
            fake: Fake::new(move |body| reply(body, &begun)).listing(json!(listing)),
            slow_answers: slow_answers.into(),
        }
    }

    /// Waits for the request that a SLOW message causes.
    pub fn slow_answer(&self) -> SlowAnswer {
        self.slow_answers
            .lock()
            .unwrap()
            .recv_timeout(Duration::from_secs(90))
            .unwrap()
    }

    /// The last request of a turn, and not one for a title.
    pub fn last_request(&self) -> Value {
        self.fake
            .requests()
            .into_iter()
            .rfind(|body| !wants_a_title(body))
            .unwrap()
    }
}

/// Which agent asks, as each has its own tools.
#[derive(Clone, Copy, PartialEq)]
enum Dialect {
    Codex,
    OpenCode,
    Gemini,
}

impl Dialect {
    fn part(part: Value) -> String {
        event(&json!({ "candidates": [{ "content": { "role": "model", "parts": [part] } }] }))
    }

    fn text(self, text: &str) -> String {
        if self == Self::Gemini {
            Self::part(json!({ "text": text }))
        } else {
            chunk(text)
        }
    }

    fn thought(self, text: &str) -> String {
        if self == Self::Gemini {
            Self::part(json!({ "text": text, "thought": true }))
        } else {
            chunk(json!({ "reasoning_content": text }))
        }
    }

    fn ending(self) -> String {
        let counts =
            json!({ "promptTokenCount": 100, "candidatesTokenCount": 20, "totalTokenCount": 120 });
        let last = json!({ "candidates": [{ "content": { "role": "model", "parts": [] }, "finishReason": "STOP" }], "usageMetadata": counts });
        if self == Self::Gemini {
            event(&last)
        } else {
            finish("stop") + &usage(100) + DONE
        }
    }

    fn call(self, name: &str, arguments: Value) -> Reply {
        let call = match self {
            Self::Gemini => {
                Self::part(json!({ "functionCall": { "name": name, "args": arguments } }))
            }
            Self::Codex => chunk(fragment(0, "call_1", name, arguments.to_string())),
            Self::OpenCode => chunk(fragment(
                0,
                format!("call_{}", CALLS.fetch_add(1, Relaxed)),
                name,
                arguments.to_string(),
            )),
        };
        Reply::Stream(call + &self.ending())
    }

    fn shell(self, command: &str) -> Reply {
        match self {
            Self::Codex => self.call("exec_command", json!({ "cmd": command })),
            Self::OpenCode => self.call(
                "bash",
                json!({ "command": command, "description": "A command" }),
            ),
            Self::Gemini => self.call("run_shell_command", json!({ "command": command })),
        }
    }

    fn patch(self) -> Reply {
        match self {
            Self::Codex => self.call(
                "apply_patch",
                json!({ "input": "*** Begin Patch\n*** Add File: made.txt\n+patched line\n*** End Patch" }),
            ),
            Self::OpenCode => {
                self.call("edit", json!({ "filePath": "made.txt", "oldString": "old", "newString": "patched" }))
            }
            Self::Gemini => self.call(
                "replace",
                json!({ "file_path": "made.txt", "old_string": "old", "new_string": "patched", "instruction": "Edit" }),
            ),
        }
    }
}

static CALLS: AtomicUsize = AtomicUsize::new(0);

pub fn wants_a_title(body: &Value) -> bool {
    body["response_format"].to_string().contains("title")
        || messages(body)
            .first()
            .is_some_and(|first| text_of(first).contains("title generator"))
}

/// What the user typed, without the context that the agent adds, and how many results have come
/// since.
pub fn progress(body: &Value) -> (Vec<String>, usize) {
    let parts = body["contents"]
        .as_array()
        .into_iter()
        .flatten()
        .filter(|content| content["role"] == "user");
    let parts = parts.flat_map(|content| content["parts"].as_array().unwrap());
    let gemini = parts.map(|part| {
        (
            part["functionResponse"].is_object(),
            part["text"].as_str().unwrap_or_default().to_owned(),
        )
    });
    let chat = messages(body)
        .iter()
        .filter(|message| message["role"] == "user" || message["role"] == "tool");
    let (mut typed, mut results) = (Vec::new(), 0);
    for (is_result, text) in
        gemini.chain(chat.map(|message| (message["role"] == "tool", text_of(message))))
    {
        if is_result {
            results += 1;
        } else if text.starts_with(char::is_alphanumeric) {
            typed.push(text);
            results = 0;
        }
    }
    (typed, results)
}

fn reply(body: &Value, begun: &Sender<SlowAnswer>) -> Reply {
    if wants_a_title(body) {
        return Reply::text(r#"{"title":"A made-up title"}"#);
    }
    let dialect = match tool_names(body).contains(&"bash") {
        _ if body["contents"].is_array() => Dialect::Gemini,
        true => Dialect::OpenCode,
        false => Dialect::Codex,
    };
    let say = |text: &str| Reply::Stream(dialect.text(text) + &dialect.ending());
    let (typed, step) = progress(body);
    let last = typed.last().map_or("", String::as_str);
    match (last.trim_start_matches("Work towards this goal: ").split(' ').next().unwrap_or_default(), step) {
        _ if last.starts_with("Go on towards this goal: SLOW then done") => say("It is so.\nGOAL: COMPLETE"),
        ("WORK", 0) => dialect.shell(if dialect == Dialect::Codex {
            "echo ran-$((6*7))"
        } else {
            "sh count.sh | cat; sh count.sh > /dev/null"
        }),
        ("WORK", 1) | ("PATCH", 0) => dialect.patch(),
        ("ASK", 0) if dialect == Dialect::Codex => {
            let asking = json!({ "cmd": "touch allowed", "sandbox_permissions": "require_escalated", "justification": "May I?" });
            dialect.call("exec_command", asking)
        }
        ("ASK", 0) => dialect.shell("touch allowed"),
        ("OUTSIDE", 0) => dialect.call("write", json!({ "filePath": "../tmp/outside.txt", "content": "far away" })),
        ("ENV", 0) => dialect.shell("env | tee environment"),
        ("PLAN", 0) => dialect.call(
            "todowrite",
            json!({ "todos": [{ "content": "First step", "status": "in_progress", "priority": "low" }] }),
        ),
        ("SPAWN", 0) => dialect.call("spawn_agent", json!({ "message": "ASK as a helper", "task_name": "helper" })),
        ("SLOW", _) => {
            let (parts, live) = mpsc::channel();
            begun.send(SlowAnswer(parts, dialect)).unwrap();
            Reply::Live(live)
        }
        ("STREAM", _) => {
            let (parts, live) = mpsc::channel();
            std::thread::spawn(move || {
                for number in 0..150 {
                    let _ = parts.send(dialect.text(&format!("word{number} ")));
                    std::thread::sleep(Duration::from_millis(3));
                }
                parts.send(dialect.ending())
            });
            Reply::Live(live)
        }
        ("CHOOSE", 0) => {
            let options = ["Red", "Blue"].map(|label| json!({ "label": label, "description": "A colour" }));
            let question =
                json!({ "id": "colour", "header": "Colour", "question": "Which colour?", "options": options });
            dialect.call("request_user_input", json!({ "questions": [question] }))
        }
        ("RUN", 0) => dialect.shell(&typed[typed.len() - 1][4..]),
        ("LOOP", 0..14) => dialect.shell(&typed[typed.len() - 1][5..]),
("BOGUS", 0..14) => dialect.call("exec_command", json!({ "cmd": "true", "sandbox_permissions": "no such thing" })),
("CALL", 0) => {
            let (name, arguments) = typed[typed.len() - 1][5..].split_once(' ').unwrap();
            dialect.call(name, serde_json::from_str(arguments).unwrap())
        }
        ("SAY", _) => say(&typed[typed.len() - 1][4..]),
        ("FAIL", _) => Reply::refusal(401, "the model says no"),
        ("BUSY", _) => Reply::refusal(429, "come back later"),
("ESCAPE", _) => say("red \u{1b}[31m text"),
        (_, 1..) => Reply::Stream(
            dialect.thought("**Checking**\n\nall went well") + &dialect.text("work is done") + &dialect.ending(),
        ),
        _ => {
            let first_words: Vec<_> = typed.iter().filter_map(|text| text.split(' ').next()).collect();
            say(&format!("{} remembers {}.", body["model"].as_str().unwrap_or("gemini"), first_words.join("+")))
        }
    }
}

/// For a Codex that is not on the gateway.
pub fn on_responses_wire() -> Fake {
    Fake::new(|_| {
        Reply::Stream(Wire::Responses.stream(&Says {
            text: "fine".to_owned(),
            ..Says::default()
        }))
    })
    .taking_anything()
}
