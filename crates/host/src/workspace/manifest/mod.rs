//! A session's manifest, in DigitalOcean's YAML. A restriction that we cannot enforce is refused,
//! never ignored.

mod policy;
mod tools;

use std::collections::BTreeMap;

use crossdex_session::Limits;
use crossdex_session::{Environment, Error, HostRule, Place, Result};
use serde_json::{Map, Value, json};

use self::policy::Policy;
pub(crate) use self::policy::Validation;
use self::tools::Skill;

pub(crate) const LARGEST: usize = 1 << 20;
const LONGEST_LIFETIME: u64 = 100 * 365 * 24 * 3600;
const REDACTED: &str = "[redacted]";
const KEYS: [&str; 14] = [
    "name",
    "harness",
    "agent",
    "model",
    "env",
    "secrets",
    "repos",
    "idle_timeout",
    "max_lifetime",
    "permissions",
    "policy_profile",
    "budget",
    "egress",
    "skills",
];
const WITHOUT_EFFECT: [&str; 13] = [
    "image",
    "entrypoint",
    "keep_warm",
    "size",
    "description",
    "labels",
    "config",
    "mounts",
    "memory",
    "template",
    "mode",
    "serving",
    "persistent_workspace",
];

/// A description of a session, in DigitalOcean's form.
#[derive(Default)]
pub(crate) struct Manifest {
    pub name: Option<String>,
    pub agent: Option<String>,
    pub model: Option<String>,
    pub environment: Environment,
    pub repos: Vec<Repo>,
    pub idle_timeout_seconds: Option<u64>,
    pub lifetime_seconds: Option<u64>,
    /// It is read whole, and refused only by its `check`.
    pub policy: Policy,
    pub skills: Vec<Skill>,
    pub limits: Limits,
    /// With these the session is sealed, and reaches no others.
    pub egress: Option<Vec<HostRule>>,
    /// It asks for an open network in so many words.
    is_unrestricted: bool,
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

/// A manifest's members, by their keys in small letters. An error gives the place and does not quote it, as it may hold a secret.
pub(crate) fn members_of(yaml: &[u8]) -> Result<Map<String, Value>> {
    if yaml.len() > LARGEST {
        return invalid("a manifest may be at most 1 MiB");
    }
    let options = serde_saphyr::options! { strict_booleans: true };
    match serde_saphyr::from_slice_with_options(yaml, options) {
        Ok(Value::Object(members)) => flattened(members),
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

/// A manifest's YAML with the value of no variable, secret or login.
pub(crate) fn redacted(yaml: &str) -> String {
    let mut members = without_logins(members_of(yaml.as_bytes()).unwrap_or_default());
    for key in ["env", "secrets"] {
        if let Some(value) = members.get_mut(key) {
            let names = secret_values(value)
                .ok()
                .and_then(|all| all.as_object().cloned());
            *value = names
                .into_iter()
                .flatten()
                .map(|(name, _)| (name, REDACTED))
                .collect();
        }
    }
    serde_saphyr::to_string(&members).unwrap_or_default()
}

impl Manifest {
    /// Reads one from its text.
    pub fn from_yaml(yaml: &[u8]) -> Result<Self> {
        Self::new(members_of(yaml)?)
    }

    /// Reads one from its members.
    pub fn new(mut members: Map<String, Value>) -> Result<Self> {
        let mut manifest = Self::default();
        // They name secrets, and so come last.
        let servers = members
            .shift_remove("tools")
            .filter(|value| !is_empty(value));
        for (key, value) in &members {
            manifest.take(key, value)?;
        }
        if let Some(servers) = servers {
            manifest.environment.mcp_servers =
                tools::servers(&servers, &manifest.environment.secrets)?;
        }
        if manifest
            .environment
            .variables()
            .any(|(_, value)| value == REDACTED)
        {
            return invalid(format!(
                "a variable or a secret has the value {REDACTED}; give each its real value again"
            ));
        }
        Ok(manifest)
    }

    /// Fits it for work that nobody watches, which is sealed. With no `egress` it reaches only its MCP servers.
    pub fn leave_alone(&mut self, needs_its_seal: bool) {
        let servers = self.environment.mcp_servers.iter();
        let mut hosts: Vec<_> = servers
            .filter_map(|server| HostRule::of_url(&server.url))
            .collect();
        if self.is_unrestricted {
            hosts.push(HostRule {
                place: Place::Anywhere,
                port: None,
            });
        }
        if needs_its_seal || !hosts.is_empty() {
            self.egress.get_or_insert(hosts);
        }
    }

    fn take(&mut self, key: &str, value: &Value) -> Result<()> {
        match key {
            _ if !KEYS.contains(&key) && !WITHOUT_EFFECT.contains(&key) => {
                return invalid(format!("the manifest has the unknown key `{key:.60}`"));
            }
            "egress" => {
                self.egress = egress(value)?;
                self.is_unrestricted =
                    self.egress.is_none() && (value.is_string() || value["unrestricted"] == true);
            }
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
            "idle_timeout" => self.idle_timeout_seconds = Some(seconds(key, value)?),
            "max_lifetime" => {
                self.lifetime_seconds = Some(seconds(key, value)?.min(LONGEST_LIFETIME))
            }
            "permissions" => self.policy = Policy::of(value)?,
            "skills" => self.skills = tools::skills(value)?,
            "budget" => self.limits = budget(value)?,
            "policy_profile" => return unenforceable(key),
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
fn flattened(mut members: Map<String, Value>) -> Result<Map<String, Value>> {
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
    let mut flat = Map::new();
    for (key, value) in members.into_iter().chain(metadata) {
        let key = key.trim().to_lowercase();
        if flat.insert(key.clone(), value).is_some() && key != "name" {
            return invalid(format!("the manifest has the key `{key:.60}` twice"));
        }
    }
    Ok(flat)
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

fn seconds(key: &str, value: &Value) -> Result<u64> {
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

#[cfg(test)]
mod tests {
    use crossdex_session::Permission;

    use super::*;

    #[test]
    fn a_manifest_as_people_save_it_reads_like_a_clean_one() {
        let text = "\u{feff}Harness: Codex-CLI\r\nname: first\r\nmetadata: { name: second }\r\npermissions: { default: deny }\r\n";
        let manifest = Manifest::from_yaml(text.as_bytes()).unwrap();
        assert_eq!(manifest.agent.as_deref(), Some("codex"));
        assert_eq!(manifest.name.as_deref(), Some("second"));
        assert_eq!(manifest.policy.default, Permission::Deny);
        assert_eq!(
            Manifest::from_yaml(b"harness: codex")
                .unwrap()
                .policy
                .default,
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
            ("egress: [a.test]\nEgress: unrestricted", "`egress` twice"),
            (
                "secrets: { KEY: { value: v, url: 'https://a.test' } }",
                "secrets.KEY.url",
            ),
            (
                "secrets: [{ name: KEY, value: v, env: false }]",
                "secrets.KEY.env",
            ),
            ("tools: { bundle: b }", "tools.bundle"),
            ("tools: [do.actions]", "do.actions"),
            ("tools: [{ name: a, url: 'http://a.test' }]", "https://"),
            (
                "tools: [{ name: a, url: 'https://a.test', auth: { secretRef: KEY } }]",
                "secret KEY",
            ),
            (
                "skills: [{ name: ../up, description: d, instructions: i }]",
                "`../up`",
            ),
            (
                "permissions: { network: { default: deny } }",
                "permissions.network",
            ),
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
