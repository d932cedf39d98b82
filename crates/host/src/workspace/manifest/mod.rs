//! A session's manifest, in DigitalOcean's YAML. A restriction that we cannot enforce is refused,
//! never ignored.

mod egress;
mod policy;
mod secrets;
mod tools;
mod values;

use crossdex_session::{Environment, HostRule, Limits, Place, Result};
use serde_json::{Map, Value};

use self::policy::Policy;
pub(crate) use self::policy::Validation;
pub(crate) use self::secrets::without_logins;
use self::secrets::{REDACTED, secret_values, variables};
use self::tools::Skill;
use self::values::{invalid, is_empty, seconds, unenforceable, word};

pub(crate) const LARGEST: usize = 1 << 20;
const LONGEST_LIFETIME: u64 = 100 * 365 * 24 * 3600;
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
                self.egress = egress::hosts(value)?;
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
