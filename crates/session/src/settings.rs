//! A session's model and policies.

use serde::{Deserialize, Serialize};
use serde_json::Value;

/// A session's model and policies. Policies are in Codex's terms. What is unset is left to the agent.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Settings {
    pub model: Option<String>,
    pub model_provider: Option<String>,
    pub effort: Option<String>,
    pub approval_policy: Option<Value>,
    pub approvals_reviewer: Option<String>,
    pub sandbox: Option<Value>,
    pub permission_profile: Option<String>,
    /// `plan`, if not the default.
    pub mode: Option<String>,
}

/// The settings that say what an agent may do, in Codex's terms.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Policies {
    pub approval_policy: Option<Value>,
    pub approvals_reviewer: Option<String>,
    pub sandbox: Option<Value>,
    pub permission_profile: Option<String>,
}

impl Policies {
    /// Policies that set only a sandbox, by a name such as `read-only`.
    pub fn of_sandbox(mode: &str) -> Self {
        Self {
            sandbox: Settings::sandbox_named(mode),
            ..Self::default()
        }
    }

    /// The sandbox's name, if it is one that has a name.
    pub fn sandbox_mode(&self) -> Option<&'static str> {
        Settings::mode_of(self.sandbox.as_ref()?)
    }

    /// Takes over those that `asked` sets.
    pub fn add(&mut self, asked: Self) {
        *self = self.as_settings().overlaid(asked.as_settings()).policies();
    }

    /// The policies that `current` does not have already.
    #[must_use]
    pub fn beyond(&self, current: &Self) -> Self {
        self.as_settings().beyond(&current.as_settings()).policies()
    }

    fn as_settings(&self) -> Settings {
        let mut settings = Settings::default();
        settings.set_policies(self.clone());
        settings
    }
}

impl Settings {
    /// Stands for a model that the agent has not named.
    pub const UNKNOWN_MODEL: &str = "default";
    /// What Codex calls our gateway.
    pub const GATEWAY: &str = "crossdex";
    const SANDBOXES: [(&str, &str); 3] = [
        ("read-only", "readOnly"),
        ("workspace-write", "workspaceWrite"),
        ("danger-full-access", "dangerFullAccess"),
    ];

    /// What `asked` sets, and the rest as it is here.
    #[must_use]
    pub fn overlaid(self, asked: Self) -> Self {
        // A sandbox and a permission profile are two ways to say one thing.
        let sets_access = asked.sandbox.is_some() || asked.permission_profile.is_some();
        let (sandbox, permission_profile) = if sets_access {
            (asked.sandbox, asked.permission_profile)
        } else {
            (self.sandbox, self.permission_profile)
        };
        Self {
            model: asked.model.or(self.model),
            model_provider: asked.model_provider.or(self.model_provider),
            effort: asked.effort.or(self.effort),
            approval_policy: asked.approval_policy.or(self.approval_policy),
            approvals_reviewer: asked.approvals_reviewer.or(self.approvals_reviewer),
            sandbox,
            permission_profile,
            mode: asked.mode.or(self.mode),
        }
    }

    /// The settings that `current` does not have already.
    #[must_use]
    pub fn beyond(self, current: &Self) -> Self {
        fn unless_same<T: PartialEq>(asked: Option<T>, current: &Option<T>) -> Option<T> {
            if asked == *current { None } else { asked }
        }
        Self {
            model: unless_same(self.model, &current.model),
            model_provider: unless_same(self.model_provider, &current.model_provider),
            effort: unless_same(self.effort, &current.effort),
            approval_policy: unless_same(self.approval_policy, &current.approval_policy),
            approvals_reviewer: unless_same(self.approvals_reviewer, &current.approvals_reviewer),
            sandbox: unless_same(self.sandbox, &current.sandbox),
            permission_profile: unless_same(self.permission_profile, &current.permission_profile),
            mode: unless_same(self.mode, &current.mode),
        }
    }

    /// The settings that say what the agent may do.
    pub fn policies(&self) -> Policies {
        Policies {
            approval_policy: self.approval_policy.clone(),
            approvals_reviewer: self.approvals_reviewer.clone(),
            sandbox: self.sandbox.clone(),
            permission_profile: self.permission_profile.clone(),
        }
    }

    /// Replaces all of its policies.
    pub fn set_policies(&mut self, policies: Policies) {
        self.approval_policy = policies.approval_policy;
        self.approvals_reviewer = policies.approvals_reviewer;
        self.sandbox = policies.sandbox;
        self.permission_profile = policies.permission_profile;
    }

    /// Whether any policy is set.
    pub fn has_policies(&self) -> bool {
        self.policies() != Policies::default()
    }

    /// The policy for a mode such as `read-only`.
    pub fn sandbox_named(mode: &str) -> Option<Value> {
        Self::SANDBOXES
            .iter()
            .find(|(name, _)| *name == mode)
            .map(|(_, kind)| serde_json::json!({ "type": kind }))
    }

    /// The sandbox's name, if it is one that has a name.
    pub fn sandbox_mode(&self) -> Option<&'static str> {
        Self::mode_of(self.sandbox.as_ref()?)
    }

    fn mode_of(policy: &Value) -> Option<&'static str> {
        Self::SANDBOXES
            .iter()
            .find(|(_, kind)| policy["type"] == *kind)
            .map(|(name, _)| *name)
    }
}
