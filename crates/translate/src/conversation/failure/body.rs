//! Finds the message and codes in an error body, however it is wrapped.
//!
//! Members that echo the request or the model's output are passed over: their text would match our
//! patterns.

use serde_json::Value;

const LONGEST_MESSAGE: usize = 2000;
const DEEPEST: usize = 8;

#[derive(Default)]
pub(super) struct Told {
    pub message: String,
    pub codes: String,
    pub status: Option<u16>,
}

pub(super) fn read(body: &str) -> Told {
    let mut told = Told::default();
    let parsed = serde_json::from_str(body).unwrap_or_else(|_| Value::String(body.to_owned()));
    told.collect(&parsed, 0);
    if told.message.is_empty() && parsed.is_object() {
        told.message = parsed.to_string();
    }
    told.message = told.message.chars().take(LONGEST_MESSAGE).collect();
    told
}

impl Told {
    fn collect(&mut self, value: &Value, depth: usize) {
        match value {
            _ if depth > DEEPEST => {}
            Value::String(text) => match serde_json::from_str(text) {
                Ok(inner @ (Value::Object(_) | Value::Array(_))) => self.collect(&inner, depth + 1),
                _ => self.say(text),
            },
            Value::Array(list) => list
                .iter()
                .take(16)
                .for_each(|entry| self.collect(entry, depth + 1)),
            Value::Object(members) => {
                if let Some(path) = value["loc"].as_array() {
                    let path: Vec<_> = path
                        .iter()
                        .map(|step| {
                            step.as_str()
                                .map_or_else(|| step.to_string(), str::to_owned)
                        })
                        .collect();
                    self.say(&path.join("."));
                }
                for (key, member) in members {
                    match (key.as_str(), member) {
                        (
                            "code" | "status" | "status_code",
                            Value::Number(_) | Value::String(_),
                        )
                        | ("type" | "param" | "quotaId" | "reason", Value::String(_)) => {
                            self.code(member)
                        }
                        ("retryDelay", Value::String(delay)) => {
                            self.codes += &format!(" retry in {delay}")
                        }
                        (
                            "error" | "errors" | "message" | "msg" | "status_msg" | "detail"
                            | "details" | "violations",
                            _,
                        )
                        | ("metadata" | "raw" | "base_resp" | "x_groq", _) => {
                            self.collect(member, depth + 1)
                        }
                        _ => {}
                    }
                }
            }
            _ => {}
        }
    }

    fn code(&mut self, code: &Value) {
        let code = code
            .as_str()
            .map_or_else(|| code.to_string(), str::to_owned);
        self.status = self.status.or(code
            .parse()
            .ok()
            .filter(|status| (400..600).contains(status)));
        self.codes += &format!(" [{code:.100}]");
    }

    fn say(&mut self, text: &str) {
        // A proxy's error page: its title is all that it has to say.
        let title = text
            .split_once("<title>")
            .and_then(|(_, rest)| rest.split_once("</title>"));
        let text = title
            .filter(|_| text.trim_start().starts_with('<'))
            .map_or(text, |(title, _)| title)
            .trim();
        if !self.message.contains(text) {
            self.message += if self.message.is_empty() { "" } else { ": " };
            self.message += text;
        }
    }
}
