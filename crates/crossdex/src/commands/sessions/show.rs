//! Sessions as text for a terminal.

use crossdex_session::{Activity, Item, Pending};
use crossdex_session::{Approval, ApprovalKind, Session, Snapshot, Time, diff_of, visible};
use crossdex_session::{DueCheck, Worktree};
use crossdex_setup::one_line;

use crate::output::table;

fn state(session: &Session) -> String {
    let is_idle = session.activity == Activity::Idle;
    let notes = [
        (is_idle && session.awaited_check().is_some(), ", checking"),
        (
            matches!(session.due_check, Some(DueCheck::NotRun(_))),
            ", not checked",
        ),
        (session.failed_check().is_some(), ", check failed"),
        (!session.running_commands.is_empty(), ", commands running"),
        (session.archived, ", archived"),
    ];
    notes
        .iter()
        .filter(|(applies, _)| *applies)
        .fold(session.state().word().to_owned(), |words, (_, note)| {
            words + note
        })
}

/// A shell command as a person would type it.
pub fn command(command: &str) -> String {
    one_line(&visible::all(command))
}

fn age(time: Time) -> String {
    let seconds = Time::now().seconds().saturating_sub(time.seconds());
    let unit = [(86_400, "d"), (3600, "h"), (60, "min")]
        .into_iter()
        .find(|(length, _)| seconds >= *length);
    unit.map_or_else(
        || "now".to_owned(),
        |(length, name)| format!("{} {name} ago", seconds / length),
    )
}

/// Sessions as a table.
pub fn list(sessions: &[Session]) -> String {
    let row = |session: &Session| {
        let topic = session
            .title
            .as_ref()
            .filter(|title| **title != session.name)
            .unwrap_or(&session.preview);
        vec![
            format!("{:.8}", session.session_id.to_string()),
            session.name.clone(),
            session.agent.clone(),
            state(session),
            age(session.recency()),
            session.cost_in_words(),
            folder(session),
            format!("{topic:.50}"),
        ]
    };
    let mut sessions: Vec<_> = sessions.iter().collect();
    sessions.sort_by_key(|session| {
        (
            session.activity != Activity::WaitingForApproval,
            session.activity != Activity::Running,
        )
    });
    table(
        &[
            "ID", "NAME", "AGENT", "STATE", "ACTIVE", "COST", "FOLDER", "TOPIC",
        ],
        sessions.into_iter().map(row),
    )
}

fn folder(session: &Session) -> String {
    let branch = session
        .worktree
        .as_ref()
        .map(|worktree| format!(" ({})", worktree.branch));
    format!(
        "{}{}",
        session.project().display(),
        branch.unwrap_or_default()
    )
}

/// The results of a search as a table.
pub fn matches(sessions: &[Session]) -> String {
    if sessions.is_empty() {
        return "No session has those words.".to_owned();
    }
    let row = |session: &Session| {
        vec![
            session.name.clone(),
            age(session.recency()),
            session.matching_line.clone().unwrap_or_default(),
        ]
    };
    table(&["NAME", "ACTIVE", "LINE"], sessions.iter().map(row))
}

/// All that `show` prints of a session.
pub fn details(snapshot: &Snapshot) -> String {
    let Snapshot {
        session,
        turns,
        open,
        ..
    } = snapshot;
    let tokens = session.usage.total;
    let facts = [
        ("Name", Some(session.name.clone())),
        (
            "Title",
            session.title.clone().filter(|title| *title != session.name),
        ),
        ("Id", Some(session.session_id.to_string())),
        ("State", Some(state(session))),
        ("Agent", Some(session.agent.clone())),
        ("Model", session.settings.model.clone()),
        (
            "Sandbox",
            session.limits_in_force.map(|_| session.sandbox_in_words()),
        ),
        ("Folder", Some(session.workspace.display().to_string())),
        ("Created", Some(session.created_at.to_string())),
        (
            "Turns",
            Some(snapshot.turn_count.max(turns.len() as u64).to_string()),
        ),
        (
            "Tokens",
            Some(format!(
                "{} in, {} out",
                tokens.input_tokens, tokens.output_tokens
            )),
        ),
        ("Failed", turns.last().and_then(|turn| turn.error.clone())),
        ("Damage", session.damage.clone()),
    ];
    let running = session
        .running_commands
        .iter()
        .map(|running| ("Running", Some(command(&running.command))));
    let output = session
        .failed_check()
        .into_iter()
        .flat_map(|check| check.output.lines())
        .map(|line| ("Output", Some(line.to_owned())));
    let facts = facts
        .into_iter()
        .chain(work(session))
        .chain(output)
        .chain(running)
        .filter_map(|(label, fact)| Some(format!("{label:8} {}", one_line(&fact?))));
    let approvals = open
        .approvals
        .iter()
        .map(|pending| format!("\n{}", approval(pending, &open.items)));
    facts
        .chain(approvals)
        .collect::<Vec<_>>()
        .join("\n")
        .trim_end()
        .to_owned()
}

fn work(session: &Session) -> [(&'static str, Option<String>); 6] {
    let branch = |worktree: &Worktree| {
        format!(
            "{}, from {}",
            worktree.branch,
            worktree.target.as_ref().unwrap_or(&worktree.base)
        )
    };
    [
        ("Cost", Some(session.cost_in_words())),
        (
            "Limits",
            session.limits_in_force.map(|_| session.limits_in_words()),
        ),
        ("Branch", session.worktree.as_ref().map(branch)),
        (
            "Files",
            Some(session.checkpoint_warnings.join("; ")).filter(|words| !words.is_empty()),
        ),
        ("Check", check_in_words(session)),
        ("Race", session.race_id.map(|race| race.to_string())),
    ]
}

/// Where the check stands.
fn check_in_words(session: &Session) -> Option<String> {
    match (&session.due_check, &session.check) {
        (Some(DueCheck::Awaited(command)), _) => Some(format!("no result yet: {command}")),
        (Some(DueCheck::NotRun(reason)), _) => Some(format!("did not run: {reason}")),
        (None, Some(check)) if check.has_passed() => Some(format!("passed: {}", check.command)),
        (None, Some(check)) => Some(format!(
            "failed: {} (code {})",
            check.command, check.exit_code
        )),
        (None, None) => None,
    }
}

/// With all that it would grant.
pub fn approval(pending: &Pending, open: &[Item]) -> String {
    let diff = pending.changes(open).map(|changes| diff_of(changes));
    format!(
        "Approval {}: {}\n{}",
        pending.hitl_id,
        question(&pending.payload),
        diff.unwrap_or_default()
    )
}

/// An approval as a question.
pub fn question(approval: &Approval) -> String {
    let detail = |name| approval.details.get(name).and_then(|value| value.as_str());
    let asked = match (approval.kind, detail("command")) {
        (ApprovalKind::FileChange, _) => "may the agent change these files?".to_owned(),
        (ApprovalKind::Question, _) => {
            let questions = approval
                .details
                .get("questions")
                .and_then(|questions| questions.as_array());
            let words: Vec<_> = questions
                .into_iter()
                .flatten()
                .filter_map(|asked| asked["question"].as_str())
                .collect();
            format!("the agent asks: {}", words.join(" "))
        }
        (_, Some(command)) => {
            let place = detail("cwd").map(|folder| format!(" in {folder}"));
            let more = ["additionalPermissions", "networkApprovalContext"]
                .iter()
                .filter_map(|name| approval.details.get(*name));
            let more: String = more
                .filter(|more| !more.is_null())
                .map(|more| format!(", with {more}"))
                .collect();
            format!(
                "may the agent run `{command}`{}{more}?",
                place.unwrap_or_default()
            )
        }
        _ => format!("the agent asks {}", serde_json::json!(approval)),
    };
    visible::all(&detail("reason").map_or(asked.clone(), |reason| format!("{asked} ({reason})")))
        .into_owned()
}
