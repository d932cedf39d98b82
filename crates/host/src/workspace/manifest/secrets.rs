//! A manifest's variables, secrets and logins.

use std::collections::BTreeMap;

use crossdex_session::Result;
use serde_json::{Map, Value};

use super::tools;
use super::values::{invalid, scalar, unenforceable, word};

pub(super) const REDACTED: &str = "[redacted]";

pub(super) fn variables(key: &str, value: &Value) -> Result<BTreeMap<String, String>> {
    let Some(members) = value.as_object() else {
        return invalid(format!("`{key}` must map names to values"));
    };
    let variable = |(name, value): (&String, &Value)| match scalar(value)
        .filter(|text| !text.contains('\0'))
    {
        _ if name.is_empty() || name.contains(['=', '\0']) => {
            invalid(format!("a name in `{key}` is empty or holds `=`"))
        }
        Some(text) => Ok((name.trim().to_owned(), text)),
        None => invalid(format!("{key}.{name:.60} must be text; put it in quotes")),
    };
    members.iter().map(variable).collect()
}

/// A secret may be a slot, `{name, source, value}`: in a list, or under its name.
pub(super) fn secret_values(secrets: &Value) -> Result<Value> {
    let slots: Vec<(String, &Value)> = match secrets {
        Value::Array(slots) => slots
            .iter()
            .map(|slot| Ok((word("secrets[].name", &slot["name"])?, slot)))
            .collect::<Result<_>>()?,
        Value::Object(slots) => slots
            .iter()
            .map(|(name, slot)| (name.clone(), slot))
            .collect(),
        other => return Ok(other.clone()),
    };
    let value_of = |(name, slot): (String, &Value)| match slot.get("value") {
        _ if !slot.is_object() => Ok((name, slot.clone())),
        // The agent can read each of its secrets, and send it wherever it can reach.
        _ if !restriction_in(slot).is_empty() => {
            unenforceable(&format!("secrets.{name:.30}.{}", restriction_in(slot)))
        }
        Some(value) if !value.is_null() => Ok((name, value.clone())),
        _ => invalid(format!(
            "secrets.{name:.60} has no `value`; this host keeps no secrets of its own to look it up in"
        )),
    };
    slots.into_iter().map(value_of).collect()
}

/// The first key of a secret's slot that would keep its value from the agent. Empty if it has none.
fn restriction_in(slot: &Value) -> String {
    let is_plain = |key: &str, value: &Value| match key {
        "name" | "value" | "ref" | "provider" | "actor" => true,
        "source" => value != "oauth",
        "env" => value == true,
        _ => false,
    };
    let mut members = tools::members(slot).into_iter();
    members
        .find(|(key, value)| !is_plain(key, value))
        .map(|(key, _)| key)
        .unwrap_or_default()
}

/// The same members, with no login in any repository's URL.
pub(crate) fn without_logins(mut members: Map<String, Value>) -> Map<String, Value> {
    fn redact(value: &mut Value) {
        match value {
            Value::String(text) => {
                if let Some((scheme, rest)) = text.split_once("://")
                    && let Some((login, place)) = rest.rsplit_once('@')
                    && (scheme != "ssh" || login.contains(':'))
                {
                    *text = format!("{scheme}://{REDACTED}@{place}");
                }
            }
            Value::Array(list) => list.iter_mut().for_each(redact),
            Value::Object(members) => members.values_mut().for_each(redact),
            _ => {}
        }
    }
    members.get_mut("repos").map(redact);
    members
}
