//! What a host is told about an agent: its name, its protocol, and how to launch it.

use std::time::SystemTime;

use async_trait::async_trait;
use crossdex_session::{Abilities, Destination, Model, SessionRecord, ThreadFile, Variables};
use serde::Deserialize;
use tokio::process::Command;

use crate::confiner::{Confiner, Purpose};

/// Makes the command that starts an agent. It knows the machine, the config and the gateway, which
/// this crate does not.
#[async_trait]
pub trait Launcher: Confiner {
    /// A command that speaks the agent's protocol on stdio, or the reason why there is none.
    async fn command(&self, purpose: Purpose<'_>) -> Result<Command, String>;

    /// Settles where the session's conversation goes, or says why it can go nowhere just now.
    async fn choose_model(
        &self,
        session: &SessionRecord,
        wish: ModelWish<'_>,
    ) -> Result<ModelChoice, String>;

    /// Lists the models of the gateway that any agent can be put on.
    async fn gateway_models(&self) -> Vec<Model>;

    /// Says why the agent cannot be started at all, if that is known beforehand.
    fn check_installed(&self, lent: Option<&Variables>) -> Result<(), String>;

    /// When the user's own settings for the agent were last changed, if it reads them only as it starts.
    fn settings_changed_at(&self) -> Option<SystemTime>;

    /// Whether a model that is not listed may work too.
    fn takes_any_model(&self) -> bool;

    /// Puts the files of an imported thread where the agent will find them.
    fn keep_thread(&self, files: &[ThreadFile], session: &SessionRecord) -> Result<(), String>;
}

/// What a session's user has just asked for. By default the conversation goes where it went before.
#[derive(Clone, Copy, Default)]
pub struct ModelWish<'a> {
    pub model: Option<&'a str>,
    /// The model is the gateway's, even for an agent that has models of its own.
    pub is_of_the_gateway: bool,
    /// The variables of the local command that last drove the session.
    pub lent: Option<&'a Variables>,
}

/// Where a session's next run goes.
pub struct ModelChoice {
    /// What the agent must call the model, if the launcher decides that.
    pub model: Option<String>,
    pub destination: Destination,
    /// Whether the gateway can count what it costs.
    pub has_price: bool,
    /// In tokens.
    pub window: Option<u64>,
}

/// The protocol that an agent speaks. Each has an adapter.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Protocol {
    #[serde(alias = "Codex", alias = "CODEX")]
    Codex,
    #[serde(alias = "Acp", alias = "ACP")]
    Acp,
}

impl Protocol {
    /// Its name in a session's `agent_kind`. No client takes the frames of a custom kind for its own.
    pub fn kind(self) -> &'static str {
        match self {
            Self::Codex => "AGENT_KIND_CODEX_CLI",
            Self::Acp => "AGENT_KIND_CUSTOM",
        }
    }

    /// The one that this session's agent spoke when the session was made.
    pub(crate) fn of(session: &SessionRecord) -> Self {
        if session.agent_kind == Self::Codex.kind() {
            Self::Codex
        } else {
            Self::Acp
        }
    }

    /// What its adapter can do.
    pub fn abilities(self) -> Abilities {
        match self {
            Self::Codex => Abilities {
                has_policies: true,
                takes_instructions: true,
                speaks_to_the_tui: true,
                has_own_models: false,
                can_change_folder: true,
                can_forget: true,
                counts_all_tokens: true,
            },
            Self::Acp => Abilities {
                has_policies: false,
                takes_instructions: false,
                speaks_to_the_tui: false,
                has_own_models: true,
                can_change_folder: false,
                can_forget: false,
                counts_all_tokens: false,
            },
        }
    }
}

/// What the adapter of this session's agent can do.
pub fn abilities_of(session: &SessionRecord) -> Abilities {
    Protocol::of(session).abilities()
}

/// One agent that a host offers.
pub struct AgentSpec {
    pub name: String,
    pub aliases: Vec<String>,
    pub protocol: Protocol,
    pub launcher: Box<dyn Launcher>,

    /// The folder of a workspace in which it looks for skills, if that is known.
    pub skills_folder: Option<String>,
    /// What to do when the agent wants a login.
    pub login: Option<String>,
    /// Which of an ACP agent's ways to sign in to use.
    pub auth_method: Option<String>,
    /// The `_meta` that makes an ACP agent's session ask before it acts, whatever its own settings
    /// allow.
    pub asking_meta: Option<serde_json::Value>,
}
