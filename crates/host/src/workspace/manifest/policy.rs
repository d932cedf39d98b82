//! A manifest's `permissions`, and how much of them this host can enforce. Making a session and asking
//! beforehand go by the same verdicts.

use crossdex_session::{Permission, Result};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::tools::members;
use super::values::{invalid, unenforceable};

const NO_RULES: &str =
    "an agent does not ask this host about each call, so no rule for some calls can be kept";
const INSTEAD: &str = "use `permissions.default` for all calls, and `egress` for the network";

/// All that `permissions` says.
pub(crate) struct Policy {
    pub default: Permission,
    rules: Vec<Rule>,
}

/// A rule for some calls of one tool.
#[derive(Clone, Serialize)]
struct Rule {
    id: String,
    tool: String,
    r#match: Value,
    action: Permission,
    enforcement: String,
}

/// How well something is kept, in DigitalOcean's words.
#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
enum Verdict {
    Exact,
    Degraded,
    Unsupported,
    Unverified,
}

#[derive(Serialize)]
struct RuleVerdict {
    rule: Rule,
    verdict: Verdict,
    #[serde(skip_serializing_if = "Option::is_none")]
    rendered: Option<Permission>,
    reason: &'static str,
    suggestion: &'static str,
}

/// The answer to `policy/validate`.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Validation {
    /// Whether a session would be made with it.
    ok: bool,
    agent: String,
    default_action: Permission,
    default_action_verdict: Verdict,
    default_action_rendered: Permission,
    default_action_reason: &'static str,
    verdicts: Vec<RuleVerdict>,
}

impl Default for Policy {
    fn default() -> Self {
        Self {
            default: Permission::Ask,
            rules: Vec::new(),
        }
    }
}

fn action(key: &str, value: &Value) -> Result<Permission> {
    let word = json!(value.as_str().unwrap_or_default().trim().to_lowercase());
    Permission::deserialize(word)
        .or_else(|_| invalid(format!("`{key}` must be allow, ask or deny")))
}

fn rule((number, value): (usize, &Value)) -> Result<Rule> {
    let given = Value::from(members(value));
    let action = action("permissions.rules[].action", &given["action"])?;
    let Some(tool) = given["tool"].as_str() else {
        return invalid("each of `permissions.rules` needs a `tool`");
    };
    let usual = if action == Permission::Deny {
        "strict"
    } else {
        "best-effort"
    };
    Ok(Rule {
        id: format!("rule-{}", number + 1),
        tool: tool.trim().to_owned(),
        r#match: given.get("match").cloned().unwrap_or(json!({})),
        action,
        enforcement: given["enforcement"]
            .as_str()
            .unwrap_or(usual)
            .trim()
            .to_lowercase(),
    })
}

impl Policy {
    /// Reads `permissions`.
    pub(super) fn of(value: &Value) -> Result<Self> {
        if !value.is_object() {
            return invalid("`permissions` must be a mapping, such as `default: ask`");
        }
        let mut policy = Self::default();
        for (key, value) in members(value) {
            match (key.as_str(), &value) {
                ("default" | "defaultaction", _) => {
                    policy.default = action("permissions.default", &value)?
                }
                ("rules", Value::Array(rules)) => {
                    policy.rules = rules.iter().enumerate().map(rule).collect::<Result<_>>()?
                }
                _ => return unenforceable(&format!("permissions.{key}")),
            }
        }
        Ok(policy)
    }

    /// Only a rule that changes nothing is kept.
    fn can_keep(&self, rule: &Rule) -> bool {
        rule.action == Permission::Allow && self.default == Permission::Allow
    }

    /// Refuses it unless every rule can be kept.
    pub fn check(&self) -> Result<()> {
        match self.rules.iter().find(|rule| !self.can_keep(rule)) {
            Some(Rule {
                id,
                tool,
                enforcement,
                ..
            }) => invalid(format!(
                "this host cannot enforce `permissions.rules`: {id} is a {enforcement:.20} rule for {tool:.60}, and {NO_RULES}; {INSTEAD}"
            )),
            None => Ok(()),
        }
    }

    /// Its verdicts for this agent, which may take Codex's policies.
    pub fn validate(&self, agent: &str, has_policies: bool) -> Validation {
        let (default_verdict, default_reason) = match self.default {
            Permission::Allow => (Verdict::Exact, ""),
            _ if has_policies => (
                Verdict::Degraded,
                "it holds for each change to a file and each use of the network; a command that only reads runs unasked",
            ),
            _ => (
                Verdict::Unverified,
                "it holds for all that the agent asks permission for, and the agent decides what that is",
            ),
        };
        let verdict = |rule: &Rule| {
            let is_kept = self.can_keep(rule);
            RuleVerdict {
                rule: rule.clone(),
                verdict: if is_kept {
                    Verdict::Exact
                } else {
                    Verdict::Unsupported
                },
                rendered: is_kept.then_some(rule.action),
                reason: if is_kept {
                    "the default allows it too"
                } else {
                    NO_RULES
                },
                suggestion: if is_kept { "" } else { INSTEAD },
            }
        };
        Validation {
            ok: self.check().is_ok(),
            agent: agent.to_owned(),
            default_action: self.default,
            default_action_verdict: default_verdict,
            default_action_rendered: self.default,
            default_action_reason: default_reason,
            verdicts: self.rules.iter().map(verdict).collect(),
        }
    }
}
