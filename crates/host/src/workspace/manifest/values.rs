//! A manifest's plain values, and its refusals.

use crossdex_session::{Error, Result};
use serde_json::{Value, json};

pub(super) fn invalid<T>(message: impl Into<String>) -> Result<T> {
    Err(Error::Invalid(message.into()))
}

pub(super) fn is_empty(value: &Value) -> bool {
    value.is_null() || *value == json!({}) || *value == json!([]) || value == ""
}

pub(super) fn unenforceable<T>(key: &str) -> Result<T> {
    invalid(format!(
        "this host cannot enforce `{key:.60}`; leave it out to run without it"
    ))
}

pub(super) fn word(key: &str, value: &Value) -> Result<String> {
    scalar(value).map_or_else(
        || invalid(format!("`{key}` must be text")),
        |text| Ok(text.trim().to_owned()),
    )
}

pub(super) fn scalar(value: &Value) -> Option<String> {
    value
        .as_str()
        .map(str::to_owned)
        .or_else(|| (value.is_i64() || value.is_boolean()).then(|| value.to_string()))
}

pub(super) fn seconds(key: &str, value: &Value) -> Result<u64> {
    let written = value
        .as_str()
        .and_then(|text| humantime::parse_duration(text.trim()).ok());
    match value
        .as_u64()
        .or(written.map(|duration| duration.as_secs()))
    {
        Some(seconds @ 1..) => Ok(seconds),
        _ => invalid(format!(
            "`{key}` must be a time of a second or more, such as 10m"
        )),
    }
}
