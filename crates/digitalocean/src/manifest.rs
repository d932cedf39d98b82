//! A new session as DigitalOcean's manifest.

use crossdex_session::{Error, NewSession, Result, Settings};
use serde::Serialize;

/// It is sent as JSON, which is YAML too.
#[derive(Serialize)]
pub(crate) struct Manifest {
    harness: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    name: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    model: Option<Models>,
}

#[derive(Serialize)]
struct Models {
    default: String,
}

/// The refusal of something that the service does not offer.
pub(crate) fn lacks<T>(ability: &str) -> Result<T> {
    Err(Error::Invalid(format!("this host cannot {ability}")))
}

impl Manifest {
    /// Refuses a session that asks for anything that a manifest cannot say.
    pub fn of(spec: NewSession) -> Result<Self> {
        if !spec.limits.is_empty()
            || spec.worktree.is_some()
            || spec.on_gateway
            || spec.may_edit
            || spec.allow_hosts.is_some()
            || spec.permission.is_some()
        {
            return lacks("run a task, keep a limit or make a worktree");
        }
        if spec.fork.is_some() || spec.like.is_some() {
            return lacks("make a session from another");
        }
        if !spec.instructions.is_empty() {
            return lacks("take instructions for a session");
        }
        if spec.settings.has_policies() {
            return lacks("take a sandbox or an approval policy");
        }
        if spec.workspace.is_some() {
            return lacks("put a session in a folder of your choice");
        }
        let model = spec
            .settings
            .model
            .filter(|model| model != Settings::UNKNOWN_MODEL);
        Ok(Self {
            harness: spec.agent.unwrap_or_else(|| "codex".to_owned()),
            name: spec.name,
            model: model.map(|default| Models { default }),
        })
    }
}
