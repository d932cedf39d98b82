//! The approvals that a session's user has answered beforehand.

use std::path::{Component, Path};

use crossdex_session::rpc::Reply;
use crossdex_session::{Answer, ApprovalKind, Outcome, Pending, Permission, Tip};

use super::{BY_RULE, Listener};

const BY_TASK: &str = "a task may edit its workspace";
/// Whoever can write these can run commands, or stop an agent from asking.
const GUARDED: [&str; 11] = [
    ".git",
    ".claude",
    ".codex",
    ".gemini",
    ".qwen",
    ".opencode",
    ".agents",
    ".mcp.json",
    "opencode.json",
    "opencode.jsonc",
    ".crossdex.toml",
];

/// Resolves them, and returns each with its reply and whether that approves.
pub(super) fn answer_by_rule<L: Listener>(tip: &mut Tip) -> Vec<(String, Reply, bool)> {
    let mut replies = Vec::new();
    for pending in tip.fold.approvals.clone() {
        let (outcome, reason) = match tip.session.permission {
            _ if matches!(
                pending.payload.kind,
                ApprovalKind::Question | ApprovalKind::ToolCall
            ) =>
            {
                continue;
            }
            Some(Permission::Allow) => (Outcome::Approve, BY_RULE),
            _ if is_an_allowed_edit(tip, &pending) => (Outcome::Approve, BY_TASK),
            Some(Permission::Deny) => (Outcome::Reject, BY_RULE),
            Some(Permission::Ask) | None => continue,
        };
        let answer = Answer {
            reason: Some(reason.to_owned()),
            ..outcome.into()
        };
        if let Ok(reply) = L::response_to(&pending, &answer) {
            tip.resolve(&pending, &answer);
            replies.push((pending.hitl_id, reply, outcome == Outcome::Approve));
        }
    }
    replies
}

fn is_an_allowed_edit(tip: &Tip, pending: &Pending) -> bool {
    let is_an_edit = tip.session.may_edit && pending.payload.kind == ApprovalKind::FileChange;
    let Some(changes) = pending
        .changes(&tip.fold.items)
        .filter(|changes| is_an_edit && !changes.is_empty())
    else {
        return false;
    };
    let is_allowed = |path: &str| is_ordinary_file_in(&tip.session.workspace, path.as_ref());
    changes.iter().all(|change| {
        change["path"].as_str().is_some_and(is_allowed)
            && change["move_to"].as_str().is_none_or(is_allowed)
    })
}

/// By where it really is, through any links.
fn is_ordinary_file_in(workspace: &Path, path: &Path) -> bool {
    let path = workspace.join(path);
    let real = || {
        let existing = path
            .ancestors()
            .find(|part| part.symlink_metadata().is_ok())?;
        Some(
            existing
                .canonicalize()
                .ok()?
                .join(path.strip_prefix(existing).ok()?),
        )
    };
    let is_ordinary = |part: Component<'_>| matches!(part, Component::Normal(name) if !GUARDED.iter().any(|guarded| name.eq_ignore_ascii_case(guarded)));
    real().is_some_and(|real| {
        real.strip_prefix(workspace)
            .is_ok_and(|inner| inner.components().all(is_ordinary))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn edit_is_allowed_only_inside_and_not_to_settings() {
        let folder = tempfile::tempdir().unwrap();
        let workspace = folder.path().canonicalize().unwrap().join("work");
        std::fs::create_dir(&workspace).unwrap();
        std::os::unix::fs::symlink("..", workspace.join("up")).unwrap();
        std::os::unix::fs::symlink("../nothing", workspace.join("dangling")).unwrap();
        let is_allowed = |path: &str| is_ordinary_file_in(&workspace, path.as_ref());
        assert!(
            ["a.txt", "new/b.txt", ".gitignore", "up/work/c"]
                .into_iter()
                .all(is_allowed)
        );
        assert!(
            ![
                "../a",
                "new/../../a",
                "up/a",
                "dangling",
                "/etc/x",
                ".git/hooks/x",
                ".Claude/settings.json"
            ]
            .into_iter()
            .any(is_allowed)
        );
    }
}
