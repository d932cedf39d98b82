//! Finds the message and codes in an error body, however it is wrapped.
//!
//! Members that echo the request or the model's output are passed over.

use serde_json::{Map, Value};

const LONGEST_MESSAGE: usize = 2000;
const DEEPEST: usize = 12;
const MOST_ENTRIES: usize = 16;
const MOST_CODES: usize = 32;
/// How the names of members that hold an error or its message end, in lower case and singular.
const TELLING: [&str; 13] = [
    "error",
    "exception",
    "message",
    "msg",
    "detail",
    "violation",
    "issue",
    "source",
    "metadata",
    "raw",
    "resp",
    "cause",
    "header",
];
/// How the names of members end that hold the request, the model's output or other errors than this.
const PASSED_OVER: [&str; 25] = [
    "input",
    "inputs",
    "prompt",
    "request",
    "requestbody",
    "payload",
    "messages",
    "content",
    "contents",
    "instructions",
    "system",
    "tools",
    "arguments",
    "schema",
    "ctx",
    "generation",
    "output",
    "choices",
    "candidates",
    "previouserrors",
    "links",
    "stack",
    "traceback",
    "name",
    "provider",
];
/// The members that say where in the request the fault is.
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

/// What an error body holds.
#[derive(Clone, Debug, Default)]
pub(super) struct Told {
    pub remarks: Vec<Remark>,
    pub codes: Vec<String>,
    pub status: Option<u16>,
    pub param: Option<String>,
    pub places: String,
    /// A wait that a member states, as in `7s`.
    pub wait: Option<String>,
    /// In seconds since 1970.
    pub resets_at: Option<u64>,
    /// The body is a web page, and the one remark is its title.
    pub is_a_page: bool,
    /// The body itself, if it is an object in which nothing reads as a message.
    unread: String,
}

/// One text in an error body.
#[derive(Clone, Debug)]
pub(super) struct Remark {
    pub text: String,
    /// Its member's name does not say that it is a message, so it may be an echo.
    pub is_aside: bool,
}

pub(super) fn read(body: &str) -> Told {
    let mut told = Told::default();
    let parsed = serde_json::from_str(body).unwrap_or_else(|_| Value::String(body.to_owned()));
    told.is_a_page = parsed.as_str().is_some_and(is_a_page);
    told.collect(&parsed, false, 0);
    if told.remarks.is_empty() && parsed.is_object() {
        told.unread = format!("{:.LONGEST_MESSAGE$}", parsed.to_string());
    }
    told
}

pub(super) fn holds_an_error(body: &str) -> bool {
    fn is_in(value: &Value) -> bool {
        let is_filled = |error: &Value| error.to_string().len() > "false".len();
        let mut members = value.as_object().into_iter().flatten();
        members
            .any(|(name, member)| name.starts_with("error") && is_filled(member) || is_in(member))
    }
    serde_json::from_str(body).is_ok_and(|body| is_in(&body))
}

impl Told {
    pub fn message(&self) -> String {
        if self.remarks.is_empty() {
            return self.unread.clone();
        }
        let texts: Vec<_> = self.remarks.iter().map(|remark| &*remark.text).collect();
        texts.join(": ")
    }

    fn collect(&mut self, value: &Value, is_aside: bool, depth: usize) {
        match value {
            _ if depth > DEEPEST => {}
            Value::String(text) => match serde_json::from_str(text) {
                Ok(inner @ (Value::Object(_) | Value::Array(_))) => {
                    self.collect(&inner, is_aside, depth + 1)
                }
                _ if is_aside && !is_a_sentence(text) => {}
                _ => self.say(text, is_aside),
            },
            Value::Array(list) => {
                for entry in list.iter().take(MOST_ENTRIES) {
                    self.collect(entry, is_aside, depth + 1);
                }
            }
            Value::Object(members) if members.contains_key("role") => {}
            Value::Object(members) => self.object(members, is_aside, depth),
            _ => {}
        }
    }

    fn object(&mut self, members: &Map<String, Value>, is_aside: bool, depth: usize) {
        if let Some(Value::Array(path)) = members.get("loc") {
            self.say(&dotted(path), false);
        }
        let is_an_error = !is_aside || members.keys().any(|key| is_telling(key));
        // A validator puts the value that it refused beside the place.
        let has_a_place = PLACES
            .iter()
            .any(|key| members.get(*key).and_then(place_in).is_some());
        for (key, member) in members {
            if is_an_error && self.take_fact(key, member) {
                continue;
            }
            let name = key.replace(['_', '-'], "").to_ascii_lowercase();
            if PASSED_OVER.iter().any(|end| name.ends_with(end)) && name != "errormessages" {
                continue;
            }
            if is_telling(key) {
                self.collect(member, false, depth + 1);
            } else if !has_a_place || key == "description" {
                self.collect(member, true, depth + 1);
            }
        }
    }

    /// Whether the member was a place, a code or a time.
    fn take_fact(&mut self, key: &str, member: &Value) -> bool {
        if PLACES.contains(&key) {
            if let Some(place) = place_in(member) {
                self.point_at(key, &place);
            }
            return true;
        }
        match (key, member) {
            ("reason", Value::String(text)) if is_a_sentence(text) => self.say(text, false),
            (
                "code" | "error_code" | "errorCode" | "status" | "status_code" | "statusCode",
                Value::Number(_) | Value::String(_),
            )
            | ("type" | "__type" | "error_type" | "quotaId" | "reason", Value::String(_)) => {
                self.code(member)
            }
            ("retryDelay", Value::String(delay)) => self.wait = Some(format!("{delay:.40}")),
            ("resets_in_seconds", Value::Number(wait)) => self.wait = Some(format!("{wait}s")),
            ("resets_at", Value::Number(time)) => self.resets_at = time.as_u64(),
            ("X-RateLimit-Reset", Value::String(millis)) => {
                self.resets_at = millis.parse().ok().map(|millis: u64| millis / 1000)
            }
            ("resets_at" | "reset_at", Value::String(time)) => {
                self.say(&format!("resets at {time}"), false)
            }
            _ => return false,
        }
        true
    }

    fn point_at(&mut self, key: &str, place: &str) {
        if key == "param" && self.param.is_none() {
            self.param = Some(format!("{place:.300}"));
        }
        if self.places.len() < LONGEST_MESSAGE {
            self.places += &format!("{place:.300}; ");
        }
    }

    fn code(&mut self, code: &Value) {
        let code = text_of(code);
        let status = code.parse().ok();
        self.status = self
            .status
            .or(status.filter(|status| (400..600).contains(status)));
        if self.codes.len() < MOST_CODES {
            self.codes.push(format!("{code:.100}"));
        }
    }

    fn say(&mut self, text: &str, is_aside: bool) {
        let text = if is_a_page(text) {
            title_of(text).unwrap_or(text)
        } else {
            text
        };
        let lengths = self.remarks.iter().map(|remark| remark.text.len() + 2);
        let room = LONGEST_MESSAGE.saturating_sub(lengths.sum());
        let text = format!("{:.room$}", text.trim());
        let is_said = |remark: &Remark| remark.text.contains(&text);
        if !text.is_empty() && !self.remarks.iter().any(is_said) {
            self.remarks.push(Remark { text, is_aside });
        }
    }
}

fn is_telling(key: &str) -> bool {
    let name = key.trim_end_matches('s').to_ascii_lowercase();
    TELLING.iter().any(|end| name.ends_with(end))
}

/// Three words or more, or a script that has no spaces.
fn is_a_sentence(text: &str) -> bool {
    text.split_whitespace().nth(2).is_some() || !text.is_ascii()
}

fn is_a_page(text: &str) -> bool {
    let start = format!(
        "{:.1000}",
        text.trim_start_matches(['\u{feff}', ' ', '\t', '\r', '\n'])
    );
    let start = start.to_ascii_lowercase();
    let tags = ["<!doctype html", "<html", "<head", "<title"];
    start.starts_with('<') && tags.iter().any(|tag| start.contains(tag))
}

/// All that a page has to say.
fn title_of(page: &str) -> Option<&str> {
    let lower = page.to_ascii_lowercase();
    let tag = lower.find("<title")?;
    let start = tag + lower[tag..].find('>')? + 1;
    let length = lower[start..].find("</title")?;
    Some(&page[start..start + length])
}

fn place_in(member: &Value) -> Option<String> {
    match member {
        Value::String(place) if !place.is_empty() && !is_a_route(place) => Some(place.clone()),
        Value::Array(path) => Some(dotted(path)),
        _ => None,
    }
}

fn text_of(value: &Value) -> String {
    value
        .as_str()
        .map_or_else(|| value.to_string(), str::to_owned)
}

fn dotted(path: &[Value]) -> String {
    path.iter().map(text_of).collect::<Vec<_>>().join(".")
}

/// Web frameworks put the URL's path in their errors.
fn is_a_route(place: &str) -> bool {
    place.contains("/v1") || place.ends_with("/completions")
}
