//! Sessions as text for a terminal.

use crossdex_session::{
    Approval, ApprovalKind, Check, Group, Item, Pending, Session, Snapshot, State, Time, Verdict,
    Worktree, diff_of, visible,
};
use crossdex_setup::one_line;

use crate::output::{or_dash, table};

const COLUMNS: [&str; 12] = [
    "ID", "NAME", "AGENT", "MODEL", "STATE", "CHECK", "LINES", "MERGES", "COST", "ACTIVE",
    "FOLDER", "TOPIC",
];
/// Those that only a job fills.
const OF_A_JOB: std::ops::Range<usize> = 5..8;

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

/// Sessions as a table, and why each job that needs its user does.
pub fn list(sessions: &[Session]) -> String {
    let mut sessions: Vec<_> = sessions.iter().collect();
    sessions.sort_by_key(|session| session.group().min(Group::Merged));
    let mut columns = COLUMNS.to_vec();
    let mut rows: Vec<_> = sessions.iter().map(|session| row(session)).collect();
    if sessions
        .iter()
        .all(|session| session.job.is_none() && session.check.is_none())
    {
        columns.drain(OF_A_JOB);
        rows.iter_mut().for_each(|row| drop(row.drain(OF_A_JOB)));
    }
    let needs_words = |session: &&&Session| {
        session.job.is_some()
            && !session.archived
            && !session.state().is_a_success()
            && session.state() != State::Queued
    };
    let reasons = sessions.iter().filter(needs_words).filter_map(|session| {
        Some(format!(
            "\n{}: {:.200}",
            session.name,
            one_line(&session.reason()?)
        ))
    });
    let reasons: String = reasons.collect();
    let gap = if reasons.is_empty() { "" } else { "\n" };
    format!("{}{gap}{reasons}", table(&columns, rows.into_iter()))
}

fn row(session: &Session) -> Vec<String> {
    let title = session
        .title
        .as_ref()
        .filter(|title| **title != session.name);
    let changes = session.job.as_ref().and_then(|job| job.changes.as_ref());
    let unmerged = changes.filter(|changes| {
        changes.files > 0
            && session.worktree.is_some()
            && !session.is_merged
            && !session.is_under_way()
    });
    vec![
        format!("{:.8}", session.session_id.to_string()),
        session.name.clone(),
        session.agent.clone(),
        or_dash(session.settings.model.as_ref()),
        session.state_with_marks(),
        or_dash(
            session
                .verdict()
                .map(Check::has_passed)
                .map(Check::word_for),
        ),
        or_dash(changes.map(|changes| format!("+{} -{}", changes.added, changes.removed))),
        or_dash(
            unmerged.and_then(|changes| match changes.conflicts.is_empty() {
                true => session.state().is_a_success().then_some("cleanly"),
                false => Some("conflicts"),
            }),
        ),
        session.cost_in_words(),
        age(session.recency()),
        folder(session),
        format!("{:.50}", title.unwrap_or(&session.preview)),
    ]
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
        ("State", Some(session.state_with_marks())),
        ("Reason", session.job.as_ref().and(session.reason())),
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
        (
            "Failed",
            turns
                .last()
                .and_then(|turn| turn.error.clone())
                .filter(|error| session.job.is_none() || session.reason().as_ref() != Some(error)),
        ),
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
        .chain(job(session))
        .chain(ahead(session))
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

/// What the host has yet to give its agent.
fn ahead(session: &Session) -> [(&'static str, Option<String>); 2] {
    [
        (
            "Goal",
            session.goal.as_ref().map(|goal| {
                format!(
                    "{:.200} ({})",
                    goal.objective,
                    serde_json::json!(goal.status).as_str().unwrap_or_default()
                )
            }),
        ),
        (
            "Queued",
            (!session.queued.is_empty()).then(|| format!("{} messages", session.queued.len())),
        ),
    ]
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
    Some(match session.verdict() {
        Some(check) if check.has_passed() => format!("passed: {}", check.command),
        Some(check) => format!("failed: {} (code {})", check.command, check.exit_code),
        None => format!("no result: {}", session.standing_check()?),
    })
}

/// What there is to say of a job, beside its state and its check.
fn job(session: &Session) -> Vec<(&'static str, Option<String>)> {
    let Some(job) = &session.job else {
        return Vec::new();
    };
    let listed = |files: &[String]| Some(files.join(", ")).filter(|files| !files.is_empty());
    let changes = job.changes.as_ref();
    let mut facts = vec![
        (
            "Retries",
            (job.plan.retries > 0).then(|| format!("{} of {}", job.retries_used, job.plan.retries)),
        ),
        (
            "Lines",
            changes.map(|changes| format!("+{} -{}", changes.added, changes.removed)),
        ),
        (
            "Tests",
            changes
                .and_then(|changes| listed(&changes.tests))
                .map(|tests| format!("changed or deleted: {tests}")),
        ),
        (
            "Conflict",
            changes.and_then(|changes| listed(&changes.conflicts)),
        ),
    ];
    match session.review() {
        Some(review) if review.verdict == Verdict::Passed => {
            facts.push(("Review", Some("passed".to_owned())))
        }
        Some(review) => facts.extend(
            review
                .text
                .lines()
                .map(|line| ("Review", Some(line.to_owned()))),
        ),
        None => {}
    }
    facts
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
