//! A session's manifest, in DigitalOcean's YAML. A restriction that we cannot enforce is refused,
//! never ignored.

use std::collections::BTreeMap;

use crossdex_session::Limits;
use crossdex_session::{Environment, Error, HostRule, Permission, Result};
use serde::Deserialize;
use serde_json::{Map, Value, json};

pub(crate) const LARGEST: usize = 1 << 20;
const RESTRICTIONS: [&str; 2] = ["max_lifetime", "policy_profile"];
const WITHOUT_EFFECT: [&str; 15] = [
    "image",
    "entrypoint",
    "keep_warm",
    "size",
    "description",
    "labels",
    "config",
    "tools",
    "skills",
    "mounts",
    "memory",
    "template",
    "mode",
    "serving",
    "persistent_workspace",
];

/// A description of a session, in DigitalOcean's form.
pub(crate) struct Manifest {
    pub name: Option<String>,
    pub agent: Option<String>,
    pub model: Option<String>,
    pub environment: Environment,
    pub repos: Vec<Repo>,
    pub idle_timeout_seconds: Option<u64>,
    pub permission: Permission,
    pub limits: Limits,
    /// With these the session is sealed, and reaches no others.
    pub egress: Option<Vec<HostRule>>,
    pub warnings: Vec<String>,
}

pub(crate) struct Repo {
    pub url: String,
    pub branch: Option<String>,
}

fn invalid<T>(message: impl Into<String>) -> Result<T> {
    Err(Error::Invalid(message.into()))
}

fn is_empty(value: &Value) -> bool {
    value.is_null() || *value == json!({}) || *value == json!([]) || value == ""
}

impl Manifest {
    /// An error gives the place and does not quote it, as it may hold a secret.
    pub fn from_yaml(bytes: &[u8]) -> Result<Self> {
        let options = serde_saphyr::options! { strict_booleans: true };
        match serde_saphyr::from_slice_with_options(bytes, options) {
            Ok(Value::Object(members)) => Self::new(members),
            Ok(_) => invalid("a manifest is a YAML mapping, such as `harness: codex`"),
            Err(error) => {
                let place = error
                    .location()
                    .map(|at| format!(", at line {} column {}", at.line(), at.column()));
                invalid(format!(
                    "the manifest is not valid YAML{}",
                    place.unwrap_or_default()
                ))
            }
        }
    }

    fn new(members: Map<String, Value>) -> Result<Self> {
        let mut manifest = Self {
            name: None,
            agent: None,
            model: None,
            environment: Environment::default(),
            repos: Vec::new(),
            idle_timeout_seconds: None,
            permission: Permission::Ask,
            limits: Limits::default(),
            egress: None,
            warnings: Vec::new(),
        };
        for (key, value) in flattened(members)? {
            manifest.take(&key.trim().to_lowercase(), &value)?;
        }
        Ok(manifest)
    }

    fn take(&mut self, key: &str, value: &Value) -> Result<()> {
        let is_known = [
            "name",
            "harness",
            "agent",
            "model",
            "env",
            "secrets",
            "repos",
            "idle_timeout",
            "permissions",
            "budget",
            "egress",
        ];
        match key {
            _ if !is_known
                .iter()
                .chain(&RESTRICTIONS)
                .chain(&WITHOUT_EFFECT)
                .any(|known| *known == key) =>
            {
                return invalid(format!("the manifest has the unknown key `{key:.60}`"));
            }
            "egress" => self.egress = egress(value)?,
            _ if is_empty(value) => {}
            "name" => self.name = Some(word(key, value)?),
            "harness" | "agent" => {
                let agent = word(key, value)?.to_lowercase();
                let agent = if agent == "codex-cli" {
                    "codex".to_owned()
                } else {
                    agent
                };
                if self
                    .agent
                    .replace(agent.clone())
                    .is_some_and(|other| other != agent)
                {
                    return invalid("`harness` and `agent` name different agents");
                }
            }
            "model" => {
                self.model = Some(word(
                    "model.default",
                    value.get("default").unwrap_or(value),
                )?);
                let others = value
                    .as_object()
                    .into_iter()
                    .flat_map(Map::keys)
                    .filter(|key| *key != "default");
                self.warnings
                    .extend(others.map(|key| format!("model.{key} has no effect on this host")));
            }
            "env" => self.environment.env = variables(key, value)?,
            "secrets" => self.environment.secrets = variables(key, &secret_values(value)?)?,
            "repos" => {
                self.repos = value
                    .as_array()
                    .map_or(std::slice::from_ref(value), Vec::as_slice)
                    .iter()
                    .map(repo)
                    .collect::<Result<_>>()?
            }
            "idle_timeout" => self.idle_timeout_seconds = Some(idle_seconds(value)?),
            "permissions" => self.permission = permission(value)?,
            "budget" => self.limits = budget(value)?,
            _ if RESTRICTIONS.contains(&key) => return unenforceable(key),
            _ => self
                .warnings
                .push(format!("{key} has no effect on this host")),
        }
        Ok(())
    }
}

fn unenforceable<T>(key: &str) -> Result<T> {
    invalid(format!(
        "this host cannot enforce `{key:.60}`; leave it out to run without it"
    ))
}

/// The manifest's members, with those of `metadata` last. doctl puts its --name there, which wins.
fn flattened(mut members: Map<String, Value>) -> Result<Vec<(String, Value)>> {
    if members.contains_key("apiVersion") {
        return invalid(
            "a manifest has no `apiVersion` or `spec`; write its keys at the top, as in `harness: codex`",
        );
    }
    let metadata = match members.shift_remove("metadata") {
        None => Map::new(),
        Some(Value::Object(metadata)) => metadata,
        Some(_) => return invalid("`metadata` is a mapping, such as `name: work`"),
    };
    Ok(members.into_iter().chain(metadata).collect())
}

fn word(key: &str, value: &Value) -> Result<String> {
    scalar(value).map_or_else(
        || invalid(format!("`{key}` must be text")),
        |text| Ok(text.trim().to_owned()),
    )
}

fn scalar(value: &Value) -> Option<String> {
    value
        .as_str()
        .map(str::to_owned)
        .or_else(|| (value.is_i64() || value.is_boolean()).then(|| value.to_string()))
}

fn variables(key: &str, value: &Value) -> Result<BTreeMap<String, String>> {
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
fn secret_values(secrets: &Value) -> Result<Value> {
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
        Some(value) if !value.is_null() => Ok((name, value.clone())),
        _ => invalid(format!(
            "secrets.{name:.60} has no `value`; this host keeps no secrets of its own to look it up in"
        )),
    };
    slots.into_iter().map(value_of).collect()
}

fn repo(value: &Value) -> Result<Repo> {
    let url = word(
        "repos[].url",
        value.get("url").or(value.get("repo")).unwrap_or(value),
    )?;
    let branch = value
        .get("ref")
        .or(value.get("branch"))
        .map(|branch| word("repos[].ref", branch))
        .transpose()?;
    let is_short =
        url.split('/').count() == 2 && !url.contains(':') && url.starts_with(char::is_alphanumeric);
    Ok(Repo {
        url: if is_short {
            format!("https://github.com/{url}")
        } else {
            url
        },
        branch,
    })
}

/// The hosts that it names, or `None` if the network is to be open.
fn egress(value: &Value) -> Result<Option<Vec<HostRule>>> {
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
                    _ => return unenforceable(&format!("egress.{key}")),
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

/// Each is a ceiling for one run.
fn budget(value: &Value) -> Result<Limits> {
    let Some(members) = value.as_object() else {
        return invalid("`budget` must be a mapping, such as `maxSteps: 100`");
    };
    let mut limits = Limits::default();
    for (key, value) in members.iter().filter(|(_, value)| !is_empty(value)) {
        let limit = match key.trim().to_lowercase().replace('_', "").as_str() {
            "maxcostusd" => &mut limits.turn_cost,
            "maxsteps" => &mut limits.turn_steps,
            "maxwallclockseconds" => &mut limits.turn_seconds,
            // The turn fails, and the session waits for its user.
            "onbreach"
                if ["pause", "humanInput", "fail"]
                    .iter()
                    .any(|known| value == known) =>
            {
                continue;
            }
            _ => return unenforceable(&format!("budget.{key}")),
        };
        *limit = Some(
            value
                .clone()
                .try_into()
                .or_else(|reason| invalid(format!("budget.{key}: {reason}")))?,
        );
    }
    Ok(limits)
}

fn idle_seconds(value: &Value) -> Result<u64> {
    let written = value
        .as_str()
        .and_then(|text| humantime::parse_duration(text.trim()).ok());
    match value
        .as_u64()
        .or(written.map(|duration| duration.as_secs()))
    {
        Some(seconds @ 1..) => Ok(seconds),
        _ => invalid("`idle_timeout` must be a time of a second or more, such as 10m"),
    }
}

fn permission(value: &Value) -> Result<Permission> {
    let Some(members) = value.as_object() else {
        return invalid("`permissions` must be a mapping, such as `default: ask`");
    };
    let default = value
        .get("default")
        .map(|word| json!(word.as_str().unwrap_or_default().trim().to_lowercase()));
    let Ok(default) = default.map_or(Ok(Permission::Ask), Permission::deserialize) else {
        return invalid("`permissions.default` must be allow, ask or deny");
    };
    match members
        .iter()
        .find(|(key, value)| *key != "default" && !is_empty(value))
    {
        Some((key, _)) => unenforceable(&format!("permissions.{key}")),
        None => Ok(default),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_manifest_as_people_save_it_reads_like_a_clean_one() {
        let text = "\u{feff}Harness: Codex-CLI\r\nname: first\r\nmetadata: { name: second }\r\npermissions: { default: deny }\r\n";
        let manifest = Manifest::from_yaml(text.as_bytes()).unwrap();
        assert_eq!(manifest.agent.as_deref(), Some("codex"));
        assert_eq!(manifest.name.as_deref(), Some("second"));
        assert_eq!(manifest.permission, Permission::Deny);
        assert_eq!(
            Manifest::from_yaml(b"harness: codex").unwrap().permission,
            Permission::Ask
        );
    }

    #[test]
    fn what_cannot_be_kept_is_refused_by_name() {
        for (text, named) in [
            ("harnes: codex", "`harnes`"),
            ("harness: codex\nagent: opencode", "different agents"),
            ("apiVersion: v1\nspec: {}", "`apiVersion`"),
            ("- codex", "mapping"),
            ("harness: [", "line 1"),
        ] {
            let refusal = Manifest::from_yaml(text.as_bytes())
                .err()
                .unwrap()
                .to_string();
            assert!(refusal.contains(named), "{text}: {refusal}");
        }
    }
}
