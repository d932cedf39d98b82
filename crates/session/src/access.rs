//! What a session's agent may do unasked, and the one rule that works that out for a new session.

use serde::{Deserialize, Serialize};

use crate::{Confinement, Error, HostRule, Policies, Result, SealWish, Settings};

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
    pub confinement: Confinement,
}

/// What the request for a new session asks that its agent may do.
#[derive(Clone, Debug, Default)]
pub struct Asked {
    pub permission: Option<Permission>,
    pub may_edit: bool,
    pub policies: Policies,
    pub is_left_alone: bool,
    pub hosts: Option<Vec<HostRule>>,
}

/// What the rule must know of an agent.
#[derive(Clone, Copy, Debug)]
pub struct AgentTraits<'a> {
    pub name: &'a str,
    /// It takes Codex's sandbox and approval policies.
    pub has_policies: bool,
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
    pub fn grant(agent: AgentTraits<'_>, basis: Basis<'_>, asked: Asked) -> Result<Granted> {
        let mut granted = starting_point(agent, basis);
        let access = &mut granted.access;
        // The TUI asks for the policies that its session has, which is no choice of its user's.
        let is_a_choice = !agent.has_policies || asked.policies.sandbox != access.policies.sandbox;
        let wish = SealWish {
            mode: asked.policies.sandbox_mode().filter(|_| is_a_choice),
            is_left_alone: asked.is_left_alone,
            hosts: asked.hosts.as_deref(),
            has_own_sandbox: agent.has_policies,
        };
        access.confinement = access.confinement.clone().changed_by(wish)?;
        access.permission = asked.permission.or(access.permission);
        if asked.may_edit && agent.has_policies {
            access.policies.add(Policies::of_sandbox("workspace-write"));
        } else if asked.may_edit {
            access.may_edit = true;
        }
        let changes = asked.policies.beyond(&access.policies);
        check_policies(agent, &changes)?;
        access.policies.add(changes);
        if let Some(seal) = access.confinement.seal().filter(|_| !agent.has_policies) {
            access.policies.add(Policies::of_sandbox(seal.mode()));
        }
        Ok(granted)
    }
}

fn starting_point(agent: AgentTraits<'_>, basis: Basis<'_>) -> Granted {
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
            granted.access.confinement = others.confinement;
        }
        Basis::Like(_, others) => {
            granted.access = Access {
                may_edit: false,
                ..others
            };
        }
    }
    granted
}

fn handed_over(heir: AgentTraits<'_>, parent: AgentTraits<'_>, parents: Access) -> Granted {
    let name = heir.name;
    let sandbox = parents.policies.sandbox_mode();
    let could_edit =
        parents.may_edit || (parent.has_policies && sandbox == Some("workspace-write"));
    let is_kept_by_its_seal = parents
        .confinement
        .seal()
        .is_some_and(|seal| Some(seal.mode()) == sandbox);
    let mut access = by_permission(heir, parents.permission);
    let mut warning = None;
    access.may_edit = could_edit && !heir.has_policies;
    access.confinement = parents.confinement;
    if name == parent.name || (heir.has_policies && parent.has_policies) {
        access.policies = parents.policies;
    } else if parent.has_policies && sandbox != Some("danger-full-access") && !is_kept_by_its_seal {
        // The parent's sandbox does not come along, so questions take its place.
        if access.permission != Some(Permission::Deny) {
            access.permission = Some(Permission::Ask);
        }
        warning = Some(format!(
            "{name} is outside Codex's sandbox, so it is told to ask before it acts"
        ));
    } else if heir.has_policies
        && could_edit
        && access.confinement.seal().is_some()
        && access.permission.is_none()
    {
        access.policies = Policies::of_sandbox("workspace-write");
    }
    Granted { access, warning }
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
    let only_a_mode = asked.sandbox_mode().map(Policies::of_sandbox);
    if !agent.has_policies && *asked != only_a_mode.unwrap_or_default() {
        return Err(Error::Invalid(format!(
            "{} takes a sandbox only by its name, and no approval policy; its own settings say when it asks",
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
    };
    const SECOND_CODEX: AgentTraits<'_> = AgentTraits {
        name: "second",
        ..CODEX
    };
    const OTHER: AgentTraits<'_> = AgentTraits {
        name: "other",
        has_policies: false,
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
                "sealed" => access.confinement = Confinement::Sealed(Box::default()),
                "job" => {}
                mode => access.policies = Policies::of_sandbox(mode),
            }
        }
        access
    }

    fn asked(words: &str) -> Asked {
        let access = access(words);
        Asked {
            permission: access.permission,
            may_edit: access.may_edit,
            policies: access.policies,
            is_left_alone: words.contains("job"),
            hosts: None,
        }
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
            access.confinement.seal().map(|_| "sealed".to_owned()),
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
            (OTHER, Nothing, "read-only", "read-only sealed"),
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
        ];
        check(table);
    }

    #[test]
    fn a_seal_comes_with_a_job_and_stays_through_a_fork() {
        let sealed = "workspace-write sealed";
        let edits = "edit workspace-write sealed";
        let lifted = "danger-full-access sealed";
        check([
            (CODEX, Nothing, "job edit", sealed),
            (OTHER, Nothing, "job edit", edits),
            (
                OTHER,
                Nothing,
                "job danger-full-access",
                "danger-full-access",
            ),
            (CODEX, Like(OTHER, access(sealed)), "", "sealed"),
            (OTHER, HandOver(CODEX, access(sealed)), "", edits),
            (CODEX, HandOver(OTHER, access(edits)), "", sealed),
            (CODEX, Fork(access(lifted)), "danger-full-access", lifted),
            (
                CODEX,
                Fork(access(sealed)),
                "danger-full-access",
                "danger-full-access",
            ),
        ]);
    }

    fn check<const N: usize>(table: [(AgentTraits<'_>, Basis<'_>, &str, &str); N]) {
        for (agent, basis, words, expected) in table {
            let case = format!("{} from {basis:?}, asking for `{words}`", agent.name);
            assert_eq!(
                in_words(Access::grant(agent, basis, asked(words))),
                expected,
                "{case}"
            );
        }
    }
}
