//! The scripted model. The first word of the user's message picks what it does.

use std::sync::Mutex;
use std::sync::mpsc::{self, Receiver, Sender};
use std::time::Duration;

use crossdex_testkit::chat::{DONE, calling, chunk, finish, messages, stream, text_of};
use crossdex_testkit::{Fake, Reply, Value, json};

pub struct Model {
    pub fake: Fake,
    slow_answers: Mutex<Receiver<Sender<String>>>,
}

/// An answer that the test writes, a line at a time.
pub struct SlowAnswer(Sender<String>);

impl SlowAnswer {
    pub fn say(&self, lines: impl IntoIterator<Item = u32>) {
        for number in lines {
            self.0.send(chunk(format!("line {number} of the answer\n\n"))).unwrap();
        }
    }

    pub fn end(self) {
        let _ = self.0.send(chunk("the end") + &finish("stop") + DONE);
    }

    /// Whether the agent has hung up.
    pub fn is_abandoned(&self) -> bool {
        self.0.send(chunk(" ")).is_err()
    }
}

impl Model {
    pub fn new() -> Self {
        let (begun, slow_answers) = mpsc::channel();
        let efforts = json!({ "supported_efforts": ["low", "high"] });
        let listing = ["alpha", "beta"].map(|id| json!({ "id": id, "context_length": 200_000, "reasoning": efforts }));
        Self {
            fake: Fake::new(move |body| reply(body, &begun)).listing(json!(listing)),
            slow_answers: slow_answers.into(),
        }
    }

    /// Waits for the request that a SLOW message causes.
    pub fn slow_answer(&self) -> SlowAnswer {
        SlowAnswer(self.slow_answers.lock().unwrap().recv_timeout(Duration::from_secs(90)).unwrap())
    }

    /// The last request of a turn, and not one for a title.
    pub fn last_request(&self) -> Value {
        self.fake.requests().into_iter().rfind(|body| !wants_a_title(body)).unwrap()
    }
}

fn wants_a_title(body: &Value) -> bool {
    body["response_format"].to_string().contains("title")
}

/// What the user typed, without the context that the agent adds.
fn typed(body: &Value) -> Vec<String> {
    let said = messages(body).iter().filter(|message| message["role"] == "user").map(text_of);
    said.filter(|text| !text.starts_with(['<', '#'])).collect()
}

fn reply(body: &Value, begun: &Sender<Sender<String>>) -> Reply {
    if wants_a_title(body) {
        return Reply::text(r#"{"title":"A made-up title"}"#);
    }
    let typed = typed(body);
    let results = messages(body).iter().rev().take_while(|message| message["role"] != "user");
    let step = results.filter(|message| message["role"] == "tool").count();
    let call = |name, arguments: Value| Reply::Stream(calling(name, &arguments.to_string()));
    match (typed.last().and_then(|text| text.split(' ').next()).unwrap_or_default(), step) {
        ("WORK", 0) => call("exec_command", json!({ "cmd": "echo ran-$((6*7))" })),
        ("WORK", 1) | ("PATCH", 0) => call(
            "apply_patch",
            json!({ "input": "*** Begin Patch\n*** Add File: made.txt\n+patched line\n*** End Patch" }),
        ),
        ("ASK", 0) => {
            let asking = json!({ "cmd": "touch allowed", "sandbox_permissions": "require_escalated", "justification": "May I?" });
            call("exec_command", asking)
        }
        ("ENV", 0) => call("exec_command", json!({ "cmd": "env > environment" })),
        ("SPAWN", 0) => call("spawn_agent", json!({ "message": "ASK as a helper", "task_name": "helper" })),
        ("SLOW", _) => {
            let (parts, live) = mpsc::channel();
            begun.send(parts).unwrap();
            Reply::Live(live)
        }
        ("FAIL", _) => Reply::refusal(401, "the model says no"),
        ("ESCAPE", _) => Reply::text("red \u{1b}[31m text"),
        (_, 1..) => {
            Reply::Stream(stream([json!({ "reasoning": "**Checking**\n\nall went well" }), json!("work is done")]))
        }
        _ => {
            let first_words: Vec<_> = typed.iter().filter_map(|text| text.split(' ').next()).collect();
            Reply::text(&format!("{} remembers {}.", body["model"].as_str().unwrap(), first_words.join("+")))
        }
    }
}
