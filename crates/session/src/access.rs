//! What a session's agent may do unasked, and the one rule that works that out for a new session.

use serde::{Deserialize, Serialize};

use crate::{Error, Policies, Result, Settings};

/// What becomes of an agent's requests for approval.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Permission {
    Allow,
    Ask,
    Deny,
}

/// All that decides what an agent may do unasked.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Access {
    /// With none, its requests wait for a person.
    pub permission: Option<Permission>,
    /// It may change its workspace. An agent that takes policies has that in its sandbox instead.
    pub may_edit: bool,
    pub policies: Policies,
}

/// What the rule must know of an agent.
#[derive(Clone, Copy, Debug)]
pub struct AgentTraits<'a> {
    pub name: &'a str,
    /// It takes Codex's sandbox and approval policies.
    pub has_policies: bool,
    /// crossdex runs it in a sandbox.
    pub is_confined: bool,
}

/// Where a new session's access starts from.
#[derive(Clone, Debug)]
pub enum Basis<'a> {
    Nothing,
    /// A manifest's `permissions.default`.
    Manifest(Permission),
    /// The session that it is made like.
    Like(AgentTraits<'a>, Access),
    /// The session whose agent's memory it gets.
    Fork(Access),
    /// The session that it takes over from. It may do no more unasked than that could.
    HandOver(AgentTraits<'a>, Access),
}

/// A new session's access, and what its maker should know of it.
#[derive(Debug, Default, PartialEq)]
pub struct Granted {
    pub access: Access,
    pub warning: Option<String>,
}

impl Access {
    /// Works out a new session's access, or refuses what its agent could not be held to.
    pub fn grant(agent: AgentTraits<'_>, basis: Basis<'_>, asked: Self) -> Result<Granted> {
        let mut granted = starting_point(agent, basis)?;
        let access = &mut granted.access;
        access.permission = asked.permission.or(access.permission);
        if asked.may_edit && agent.has_policies {
            access.policies.add(Policies::of_sandbox("workspace-write"));
        } else if asked.may_edit {
            access.may_edit = true;
        }
        let changes = asked.policies.beyond(&access.policies);
        check_policies(agent, &changes)?;
        access.policies.add(changes);
        Ok(granted)
    }
}

fn starting_point(agent: AgentTraits<'_>, basis: Basis<'_>) -> Result<Granted> {
    let mut granted = Granted::default();
    match basis {
        Basis::Nothing => {}
        Basis::Fork(parents) => granted.access = parents,
        Basis::HandOver(parent, parents) => return handed_over(agent, parent, parents),
        Basis::Manifest(permission) => {
            granted.access = by_permission(agent, Some(permission));
            if !agent.has_policies && permission != Permission::Allow {
                let warning = "permissions.default covers only what this agent asks permission for";
                granted.warning = Some(warning.to_owned());
            }
        }
        // What one agent reports as its policies must never reach another.
        Basis::Like(other, others) if other.name != agent.name => {
            granted.access = by_permission(agent, others.permission);
        }
        Basis::Like(_, others) => {
            granted.access = Access {
                may_edit: false,
                ..others
            };
        }
    }
    Ok(granted)
}

fn handed_over(heir: AgentTraits<'_>, parent: AgentTraits<'_>, parents: Access) -> Result<Granted> {
    let name = heir.name;
    if parent.is_confined && !heir.is_confined {
        return Err(Error::Invalid(format!(
            "{} runs in a sandbox and {name} does not; set `sandbox = true` under [agents.{name}]",
            parent.name
        )));
    }
    let sandbox = parents.policies.sandbox_mode();
    let could_edit = parents.may_edit || sandbox == Some("workspace-write");
    let mut access = by_permission(heir, parents.permission);
    let mut warning = None;
    access.may_edit = could_edit && !heir.has_policies;
    if name == parent.name || (heir.has_policies && parent.has_policies) {
        access.policies = parents.policies;
    } else if parent.has_policies && sandbox != Some("danger-full-access") {
        // The parent's sandbox does not come along, so questions take its place.
        if access.permission != Some(Permission::Deny) {
            access.permission = Some(Permission::Ask);
        }
        warning = Some(format!(
            "{name} is outside Codex's sandbox, so it is told to ask before it acts"
        ));
    }
    Ok(Granted { access, warning })
}

/// The access that keeps to a permission. Under a read-only sandbox, every change needs an approval.
fn by_permission(agent: AgentTraits<'_>, permission: Option<Permission>) -> Access {
    let mut access = Access {
        permission,
        ..Access::default()
    };
    let sandbox = match permission {
        _ if !agent.has_policies => return access,
        None => return access,
        Some(Permission::Allow) => "workspace-write",
        Some(Permission::Ask | Permission::Deny) => "read-only",
    };
    access.policies = Policies {
        sandbox: Settings::sandbox_named(sandbox),
        approval_policy: Some("on-request".into()),
        approvals_reviewer: Some("user".to_owned()),
        permission_profile: None,
    };
    access
}

fn check_policies(agent: AgentTraits<'_>, asked: &Policies) -> Result<()> {
    if !agent.has_policies && *asked != Policies::default() {
        return Err(Error::Invalid(format!(
            "{} takes no sandbox or approval policy; its own settings say when it asks",
            agent.name
        )));
    }
    if let Some(policy) = &asked.sandbox
        && asked.sandbox_mode().is_none()
        && policy["type"] != "externalSandbox"
    {
        let rule = r#"a sandbox is {"type": KIND}, with a kind of readOnly, workspaceWrite or dangerFullAccess"#;
        return Err(Error::Invalid(rule.to_owned()));
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::Basis::{Fork, HandOver, Like, Manifest, Nothing};
    use super::*;

    const CODEX: AgentTraits<'_> = AgentTraits {
        name: "codex",
        has_policies: true,
        is_confined: false,
    };
    const SECOND_CODEX: AgentTraits<'_> = AgentTraits {
        name: "second",
        ..CODEX
    };
    const OTHER: AgentTraits<'_> = AgentTraits {
        name: "other",
        has_policies: false,
        is_confined: false,
    };
    const CONFINED: AgentTraits<'_> = AgentTraits {
        name: "confined",
        is_confined: true,
        ..OTHER
    };

    /// From words such as `ask edit read-only`.
    fn access(words: &str) -> Access {
        let mut access = Access::default();
        for word in words.split_whitespace() {
            match word {
                "allow" => access.permission = Some(Permission::Allow),
                "ask" => access.permission = Some(Permission::Ask),
                "deny" => access.permission = Some(Permission::Deny),
                "edit" => access.may_edit = true,
                mode => access.policies = Policies::of_sandbox(mode),
            }
        }
        access
    }

    fn in_words(granted: Result<Granted>) -> String {
        let Ok(Granted { access, warning }) = granted else {
            return "refused".to_owned();
        };
        let words = [
            access
                .permission
                .map(|rule| format!("{rule:?}").to_lowercase()),
            access.may_edit.then(|| "edit".to_owned()),
            access.policies.sandbox_mode().map(str::to_owned),
            warning.map(|_| "warned".to_owned()),
        ];
        Vec::from_iter(words.into_iter().flatten()).join(" ")
    }

    #[test]
    fn each_way_to_begin_gives_its_access() {
        let table = [
            (CODEX, Nothing, "", ""),
            (CODEX, Nothing, "edit", "workspace-write"),
            (CODEX, Nothing, "edit read-only", "read-only"),
            (OTHER, Nothing, "deny edit", "deny edit"),
            (OTHER, Nothing, "read-only", "refused"),
            (
                CODEX,
                Manifest(Permission::Allow),
                "",
                "allow workspace-write",
            ),
            (CODEX, Manifest(Permission::Deny), "", "deny read-only"),
            (OTHER, Manifest(Permission::Ask), "", "ask warned"),
            (OTHER, Manifest(Permission::Allow), "", "allow"),
            (
                CODEX,
                Like(CODEX, access("danger-full-access")),
                "",
                "danger-full-access",
            ),
            (CODEX, Like(OTHER, access("danger-full-access")), "", ""),
            (
                CODEX,
                Like(OTHER, access("ask danger-full-access")),
                "",
                "ask read-only",
            ),
            (OTHER, Like(OTHER, access("deny edit")), "", "deny"),
            (
                CODEX,
                Fork(access("deny workspace-write")),
                "read-only",
                "deny read-only",
            ),
            (
                OTHER,
                Fork(access("edit danger-full-access")),
                "danger-full-access",
                "edit danger-full-access",
            ),
            (
                OTHER,
                HandOver(CODEX, access("read-only")),
                "",
                "ask warned",
            ),
            (
                OTHER,
                HandOver(CODEX, access("allow workspace-write")),
                "",
                "ask edit warned",
            ),
            (OTHER, HandOver(CODEX, access("deny")), "", "deny warned"),
            (OTHER, HandOver(CODEX, access("danger-full-access")), "", ""),
            (
                CODEX,
                HandOver(OTHER, access("edit danger-full-access")),
                "",
                "",
            ),
            (CODEX, HandOver(OTHER, access("ask")), "", "ask read-only"),
            (
                SECOND_CODEX,
                HandOver(CODEX, access("read-only")),
                "",
                "read-only",
            ),
            (OTHER, HandOver(CONFINED, access("")), "", "refused"),
            (CONFINED, HandOver(OTHER, access("edit")), "", "edit"),
        ];
        for (agent, basis, asked, expected) in table {
            let case = format!("{} from {basis:?}, asking for `{asked}`", agent.name);
            assert_eq!(
                in_words(Access::grant(agent, basis, access(asked))),
                expected,
                "{case}"
            );
        }
    }
}
