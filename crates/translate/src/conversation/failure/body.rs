//! Finds the message and codes in an error body, however it is wrapped.
//!
//! Members that echo the request or the model's output are passed over: their text would match our
//! patterns.

use serde_json::Value;

const LONGEST_MESSAGE: usize = 2000;
const DEEPEST: usize = 8;
/// The members that hold a message, or more members.
const WRAPPERS: [&str; 19] = [
    "error",
    "errors",
    "message",
    "msg",
    "status_msg",
    "detail",
    "details",
    "violations",
    "fieldViolations",
    "issues",
    "source",
    "innererror",
    "metadata",
    "raw",
    "base_resp",
    "x_groq",
    "error_message",
    "error_msg",
    "headers",
];
/// Those that say where in the request the fault is.
const PLACES: [&str; 11] = [
    "param",
    "parameter",
    "loc",
    "location",
    "path",
    "pointer",
    "instancePath",
    "field",
    "property",
    "target",
    "header",
];

#[derive(Default)]
pub(super) struct Told {
    pub message: String,
    pub codes: String,
    pub status: Option<u16>,
    pub places: String,
    pub resets_at: Option<u64>,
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
                    self.say(&dotted(path));
                }
                for (key, member) in members {
                    self.member(key, member, depth);
                }
            }
            _ => {}
        }
    }

    fn member(&mut self, key: &str, member: &Value, depth: usize) {
        match member {
            Value::String(place)
                if PLACES.contains(&key) && !place.is_empty() && !is_a_route(place) =>
            {
                self.point_at(place)
            }
            Value::Array(path) if PLACES.contains(&key) => self.point_at(&dotted(path)),
            _ => {}
        }
        match (key, member) {
            (
                "code" | "error_code" | "errorCode" | "status" | "status_code",
                Value::Number(_) | Value::String(_),
            )
            | ("type" | "param" | "quotaId" | "reason", Value::String(_)) => self.code(member),
            ("retryDelay", Value::String(delay)) => self.codes += &format!(" retry in {delay}"),
            ("resets_in_seconds", Value::Number(wait)) => {
                self.codes += &format!(" retry in {wait}s")
            }
            ("resets_at", Value::Number(time)) => self.resets_at = time.as_u64(),
            ("X-RateLimit-Reset", Value::String(millis)) => {
                self.resets_at = millis.parse().ok().map(|millis: u64| millis / 1000)
            }
            ("resets_at" | "reset_at", Value::String(time)) => {
                self.say(&format!("resets at {time}"))
            }
            _ if WRAPPERS.contains(&key) => self.collect(member, depth + 1),
            _ => {}
        }
    }

    fn point_at(&mut self, place: &str) {
        if self.places.len() < LONGEST_MESSAGE {
            self.places += &format!("{place:.300}; ");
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

fn dotted(path: &[Value]) -> String {
    let step = |step: &Value| {
        step.as_str()
            .map_or_else(|| step.to_string(), str::to_owned)
    };
    path.iter().map(step).collect::<Vec<_>>().join(".")
}

/// Web frameworks put the URL's path in their errors.
fn is_a_route(place: &str) -> bool {
    place.contains("/v1") || place.ends_with("/completions")
}
