//! A manifest's `egress`.

use crossdex_session::{HostRule, Result};
use serde_json::Value;

use super::values::{invalid, is_empty, word};

/// The hosts that it names, or `None` if the network is to be open.
pub(super) fn hosts(value: &Value) -> Result<Option<Vec<HostRule>>> {
    let mut entries = Vec::new();
    match value {
        Value::Null => return Ok(None),
        Value::String(word) if word.trim().eq_ignore_ascii_case("unrestricted") => return Ok(None),
        Value::Array(list) => entries.extend(list),
        Value::Object(members) => {
            for (key, value) in members.iter().filter(|(_, value)| !is_empty(value)) {
                match (key.trim().to_lowercase().replace('_', "").as_str(), value) {
                    ("allow" | "allowhosts" | "allowips", Value::Array(list)) => {
                        entries.extend(list)
                    }
                    ("unrestricted", Value::Bool(true)) if members.len() == 1 => return Ok(None),
                    ("unrestricted", Value::Bool(false)) => {}
                    _ => {
                        return invalid(format!(
                            "this host cannot enforce `egress.{key:.60}`; it takes lists as `allow_hosts` and `allow_ips`"
                        ));
                    }
                }
            }
        }
        _ => {
            return invalid(
                "`egress` is `unrestricted`, or a mapping such as `allow_hosts: [example.com]`",
            );
        }
    }
    let rule = |entry: &&Value| {
        let host = word(
            "egress",
            entry
                .get("host")
                .filter(|_| entry.as_object().is_some_and(|all| all.len() == 1))
                .unwrap_or(entry),
        )?;
        host.parse()
            .or_else(|advice| invalid(format!("egress has {host:.100}; {advice}")))
    };
    // As at DigitalOcean, the first host that is named closes the network.
    let hosts: Vec<_> = entries.iter().map(rule).collect::<Result<_>>()?;
    Ok(Some(hosts).filter(|hosts| !hosts.is_empty()))
}
