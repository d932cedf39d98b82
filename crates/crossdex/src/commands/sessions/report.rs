//! How jobs did, as JSON or as tables.

use crossdex_session::{Check, Diff, NewJob, Score, Session, SessionId, State, dollars};
use indexmap::IndexMap;
use serde::Serialize;

use super::audience::Audience;
use super::ending::Ending;
use crate::output::{or_dash, table};

const OF_JOBS: [&str; 8] = [
    "NAME", "AGENT", "MODEL", "STATE", "CHECK", "COST", "TIME", "LINES",
];
const OF_PAIRS: [&str; 5] = ["AGENT", "MODEL", "PASSED", "COST A JOB", "TIME A JOB"];
/// With more, the advice would bury the table.
const MOST_ADVISED: usize = 8;

/// How one job did.
#[derive(Default, Serialize)]
pub struct Report {
    pub session_id: Option<SessionId>,
    pub name: Option<String>,
    pub task: Option<String>,
    pub agent: Option<String>,
    pub model: Option<String>,
    pub status: Ending,
    pub state: Option<&'static str>,
    pub answer: Option<String>,
    pub cost_usd: Option<f64>,
    pub seconds: f64,
    pub files_changed: Option<u64>,
    pub lines_added: Option<u64>,
    pub lines_removed: Option<u64>,
    pub check_passed: Option<bool>,
    pub error: Option<String>,
    /// It is done, with work in a worktree.
    #[serde(skip)]
    pub awaits_a_merge: bool,
    #[serde(skip)]
    state_in_a_table: Option<String>,
}

impl Report {
    /// Those of a request's jobs, in the order of the reply. Each has failed until more is known.
    pub fn of_each(job: &NewJob) -> Vec<Self> {
        let labels = job.tasks.iter().map(|task| Some(&task.label));
        let mut reports = Vec::new();
        for label in labels.chain(job.tasks.is_empty().then_some(None)) {
            reports.extend(job.entrants.iter().map(|spec| Self {
                task: label.cloned(),
                agent: spec.agent.clone(),
                model: spec.settings.model.clone(),
                ..Self::default()
            }));
        }
        reports
    }

    /// Takes in what the session says of itself.
    pub fn describe(&mut self, session: &Session, ending: Ending) {
        let job = session.job.as_ref();
        let changes = job.and_then(|job| job.changes.as_ref());
        let has_work = changes.is_none_or(|changes| changes.files > 0);
        *self = Self {
            session_id: Some(session.session_id),
            name: Some(session.name.clone()),
            task: job.and_then(|job| job.task.clone()),
            agent: Some(session.agent.clone()),
            model: session.settings.model.clone(),
            status: ending,
            state: Some(session.state().name()),
            answer: None,
            cost_usd: session.cost_usd,
            seconds: job.map_or(0.0, |job| job.seconds),
            files_changed: changes.map(|changes| changes.files),
            lines_added: changes.map(|changes| changes.added),
            lines_removed: changes.map(|changes| changes.removed),
            check_passed: session.verdict().map(|check| check.has_passed()),
            error: ending.error_of(session),
            awaits_a_merge: session.state() == State::Done
                && session.worktree.is_some()
                && has_work,
            state_in_a_table: Some(session.state_with_marks()),
        };
    }

    /// Counts the changes of a turn that did not finish.
    pub fn count(&mut self, diff: &Diff) {
        self.files_changed = Some(diff.files.len() as u64);
        self.lines_added = Some(diff.files.iter().map(|file| file.added).sum());
        self.lines_removed = Some(diff.files.iter().map(|file| file.removed).sum());
    }

    /// Whether it is done, and has changed something.
    pub fn has_won(&self) -> bool {
        self.status == Ending::Done && self.files_changed != Some(0)
    }

    fn row(&self) -> Vec<String> {
        let verdict = self.check_passed.map(Check::word_for);
        let lines = self.lines_added.zip(self.lines_removed);
        vec![
            or_dash(self.name.as_ref().or(self.task.as_ref())),
            or_dash(self.agent.as_ref()),
            or_dash(self.model.as_ref()),
            self.state_in_a_table.clone().unwrap_or("failed".to_owned()),
            or_dash(verdict),
            self.cost_usd.map_or("unknown".to_owned(), dollars),
            format!("{:.0} s", self.seconds),
            or_dash(lines.map(|(added, removed)| format!("+{added} -{removed}"))),
        ]
    }
}

/// A table of the jobs, one of the agents and models if they have raced more than once, and what to do next.
pub fn comparison(reports: &[Report], is_a_race: bool, audience: &Audience) -> String {
    let mut parts = vec![table(&OF_JOBS, reports.iter().map(Report::row))];
    let mut pairs: IndexMap<_, Vec<_>> = IndexMap::new();
    for report in reports {
        pairs
            .entry((&report.agent, &report.model))
            .or_default()
            .push(report);
    }
    if is_a_race && pairs.len() < reports.len() {
        parts.push(format!(
            "\n{}",
            table(&OF_PAIRS, pairs.values().map(|jobs| row_of_a_pair(jobs)))
        ));
    }
    let with_work = reports.iter().filter(|report| report.awaits_a_merge);
    let names: Vec<_> = with_work
        .filter_map(|report| report.name.as_deref())
        .collect();
    if names.len() <= MOST_ADVISED {
        parts.extend(names.iter().map(|name| audience.way_to_merge(name)));
    }
    parts.join("\n")
}

/// The jobs that are still at work do not count.
fn row_of_a_pair(jobs: &[&Report]) -> Vec<String> {
    let has_ended = |job: &&&Report| !matches!(job.status, Ending::Running | Ending::Timeout);
    let mut score = Score::default();
    for job in jobs.iter().filter(has_ended) {
        score.add(job.has_won(), job.cost_usd, job.seconds);
    }
    vec![
        or_dash(jobs.first().and_then(|job| job.agent.as_ref())),
        or_dash(jobs.first().and_then(|job| job.model.as_ref())),
        score.pass_rate(),
        score.cost_a_job(),
        format!("{:.0} s", score.seconds_a_job()),
    ]
}
