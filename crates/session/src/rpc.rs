//! JSON-RPC as Codex speaks it: one object a frame, with no `jsonrpc` member.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

pub const PARSE_ERROR: i64 = -32700;
pub const INVALID_REQUEST: i64 = -32600;
pub const METHOD_NOT_FOUND: i64 = -32601;
pub const INVALID_PARAMS: i64 = -32602;
/// The newer TUI takes this for "not yet", and tries again.
pub const INTERNAL_ERROR: i64 = -32603;

/// The error of a JSON-RPC response.
#[derive(Clone, Debug, Serialize, Deserialize, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    pub code: i64,
    pub message: String,
    #[serde(default, skip_serializing_if = "Value::is_null")]
    pub data: Value,
}

impl Error {
    /// An error with no data.
    pub fn new(code: i64, message: impl Into<String>) -> Self {
        Self {
            code,
            message: message.into(),
            data: Value::Null,
        }
    }
}

/// A response's result or error.
pub type Reply = Result<Value, Error>;

/// One JSON-RPC message.
#[derive(Debug)]
pub enum Message {
    Request {
        id: Value,
        method: String,
        params: Value,
    },
    Notification {
        method: String,
        params: Value,
    },
    Response {
        id: Value,
        reply: Reply,
    },
}

impl Message {
    /// Reads a frame.
    pub fn parse(frame: &str) -> Result<Self, Error> {
        let mut members = match serde_json::from_str(frame) {
            Ok(Value::Object(members)) => members,
            Ok(_) => {
                return Err(Error::new(
                    INVALID_REQUEST,
                    "a frame must be one JSON object",
                ));
            }
            Err(error) => {
                return Err(Error::new(
                    PARSE_ERROR,
                    format!("the frame is not JSON: {error}"),
                ));
            }
        };
        let mut take = |name| members.get_mut(name).map(Value::take);
        let params = take("params").unwrap_or_default();
        match (
            take("method"),
            take("id").filter(|id| !id.is_null()),
            take("error").filter(|error| !error.is_null()),
            take("result"),
        ) {
            (Some(Value::String(method)), Some(id), ..) => Ok(Self::Request { id, method, params }),
            (Some(Value::String(method)), None, ..) => Ok(Self::Notification { method, params }),
            (None, Some(id), Some(error), _) => {
                let error = Error::deserialize(&error)
                    .unwrap_or_else(|_| Error::new(INTERNAL_ERROR, error.to_string()));
                Ok(Self::Response {
                    id,
                    reply: Err(error),
                })
            }
            (None, Some(id), None, Some(result)) => Ok(Self::Response {
                id,
                reply: Ok(result),
            }),
            _ => Err(Error::new(
                INVALID_REQUEST,
                "a frame needs a method, or an id with a result or an error",
            )),
        }
    }
}

/// Writes a request.
pub fn request(id: impl Serialize, method: &str, params: &impl Serialize) -> String {
    // Written as text, since params may hold megabytes that a `Value` would copy.
    let head = format!(r#"{{"id":{},"method":{}"#, json!(id), json!(method));
    let mut frame = format!(r#"{head},"params":"#).into_bytes();
    let start = frame.len();
    // A frame that is cut short is no JSON, so no peer acts on it.
    let _ = serde_json::to_writer(&mut frame, params);
    if &frame[start..] == b"null" {
        return head + "}";
    }
    frame.push(b'}');
    String::from_utf8(frame).unwrap_or_default()
}

/// Writes a notification.
pub fn notification(method: &str, params: &impl Serialize) -> String {
    json!({ "method": method, "params": params }).to_string()
}

/// Writes the response to the request with this id.
pub fn response(id: &Value, reply: &Reply) -> String {
    match reply {
        Ok(result) => json!({ "id": id, "result": result }),
        Err(error) => json!({ "id": id, "error": error }),
    }
    .to_string()
}

/// Replaces every JSON string or key that is exactly `from`. The rest of the frame stays byte for
/// byte.
pub fn swap_id(frame: &str, from: &str, to: &str) -> String {
    let mut swapped = String::with_capacity(frame.len());
    let mut copied = 0;
    let quoted = ["\"", from, "\""].concat();
    // A quote after a backslash is inside a text, and opens no string.
    for start in memchr::memmem::find_iter(frame.as_bytes(), &quoted)
        .filter(|start| !frame[..*start].ends_with('\\'))
    {
        swapped.extend([
            &frame[copied..start],
            &serde_json::to_string(to).unwrap_or_default(),
        ]);
        copied = start + quoted.len();
    }
    swapped + &frame[copied..]
}

#[cfg(test)]
mod tests {
    use super::{Message, request, swap_id};

    #[test]
    fn request_leaves_out_null_params_and_is_no_frame_if_they_cannot_be_written() {
        assert_eq!(request(1, "a\"", &()), r#"{"id":1,"method":"a\""}"#);
        assert_eq!(
            request("x", "b", &["\n"]),
            r#"{"id":"x","method":"b","params":["\n"]}"#
        );
        let keyed_by_pairs = std::collections::BTreeMap::from([((1, 2), 3)]);
        assert!(Message::parse(&request(1, "c", &keyed_by_pairs)).is_err());
    }

    #[test]
    fn only_whole_strings_and_keys_are_swapped() {
        let frame = r#"{"t1": ["t1","t1" ,"t10","é t1"],"text":"say \"t1\""}"#;
        assert_eq!(
            swap_id(frame, "t1", "a\"b"),
            r#"{"a\"b": ["a\"b","a\"b" ,"t10","é t1"],"text":"say \"t1\""}"#
        );
        assert_eq!(swap_id(frame, "t2", "other"), frame);
    }

    #[test]
    fn text_that_ends_in_a_quote_and_the_id_stays() {
        let frame = r#"["say \"t1","t1","\\","t1"]"#;
        assert_eq!(
            swap_id(frame, "t1", "new"),
            r#"["say \"t1","new","\\","new"]"#
        );
    }
}
