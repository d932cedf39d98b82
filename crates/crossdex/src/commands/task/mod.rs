//! `crossdex task`: asks the host for jobs, and shows how they go.

mod request;

use std::collections::BTreeSet;
use std::process::ExitCode;

use anyhow::Result;
use crossdex_session::{DiffScope, Entrant, Session, Sessions, State};
use crossdex_setup::tell;
use futures_util::StreamExt;

pub(super) use self::request::job_of;
use super::sessions::audience::Audience;
use super::sessions::ending::Ending;
use super::sessions::following::{FOLLOWED_AT_ONCE, Follower};
use super::sessions::report::{self, Report};
use crate::cli::TaskArguments;
use crate::client::{AnyHost, connect, lookup};
use crate::output::{print, print_json};

/// As a shell has it for Ctrl-C.
const INTERRUPTED: u8 = 130;

/// What the followers of all jobs share.
struct Task<'t> {
    arguments: &'t TaskArguments,
    host: &'t AnyHost,
    audience: Audience,
    /// How many jobs each task has.
    entrants: usize,
    is_a_backlog: bool,
}

/// Runs the command.
pub async fn task(arguments: TaskArguments) -> Result<ExitCode> {
    let mut job = job_of(&arguments)?;
    let host = connect(&arguments.host).await?;
    for name in &arguments.after {
        job.after.push(lookup::find(&host, name).await?.session_id);
    }
    let task = Task {
        arguments: &arguments,
        host: &host,
        audience: Audience::new(&arguments.host, arguments.timeout),
        entrants: job.entrants.len(),
        is_a_backlog: job.tasks.len() > 1,
    };
    let mut reports = Report::of_each(&job);
    let entrants = tokio::select! {
        entrants = host.start_job(job) => entrants?,
        _ = tokio::signal::ctrl_c() => {
            tell(&format!("the host goes on starting it; `crossdex sessions list{}` shows it", task.audience.place));
            return Ok(INTERRUPTED.into());
        }
    };
    let started = task.introduce(&entrants, &mut reports);
    let following = futures_util::stream::iter(started)
        .for_each_concurrent(FOLLOWED_AT_ONCE, |(session, report)| {
            task.follow(session, report)
        });
    tokio::select! {
        () = following => {}
        _ = tokio::signal::ctrl_c() => {
            task.say_that_they_go_on(&entrants);
            return Ok(INTERRUPTED.into());
        }
    };
    task.print(&reports)?;
    let codes = reports
        .chunks(task.entrants)
        .map(|reports| task.exit_code(reports));
    Ok(codes.max().unwrap_or(1).into())
}

impl Task<'_> {
    fn is_one_job(&self) -> bool {
        self.entrants == 1 && !self.is_a_backlog
    }

    /// That of one task. In a race one winner is enough.
    fn exit_code(&self, reports: &[Report]) -> u8 {
        let worst = reports
            .iter()
            .map(|report| report.status.exit_code())
            .max()
            .unwrap_or(1);
        let needs_no_work = self.arguments.detach || self.arguments.is_read_only();
        let is_a_winner =
            |report: &Report| report.has_won() || (needs_no_work && report.status.exit_code() == 0);
        match reports {
            [_] => worst,
            _ if reports.iter().any(is_a_winner) => 0,
            _ => worst.max(1),
        }
    }

    fn say(&self, ending: Ending, session: &Session) {
        tell(&format!(
            "{}: {}",
            session.name,
            self.audience.explain(ending, session)
        ));
    }

    fn say_that_they_go_on(&self, entrants: &[Entrant]) {
        if self.is_a_backlog {
            return tell(&format!(
                "the jobs go on; `crossdex sessions list{}` shows them",
                self.audience.place
            ));
        }
        for entrant in entrants {
            if let Entrant::Started { session } = entrant {
                self.say(Ending::Running, session);
            }
        }
    }

    /// What stands before a line about one job.
    fn label(&self, name: Option<&String>) -> String {
        match name {
            Some(name) if !self.is_one_job() => format!("{name}: "),
            _ => String::new(),
        }
    }

    /// Says what holds for the jobs, and which were refused. Gives the others.
    fn introduce<'e>(
        &self,
        entrants: &'e [Entrant],
        reports: &'e mut [Report],
    ) -> Vec<(&'e Session, &'e mut Report)> {
        let mut said = BTreeSet::new();
        let mut started = Vec::new();
        for (entrant, report) in entrants.iter().zip(reports) {
            let session = match entrant {
                Entrant::Started { session } => &**session,
                Entrant::Refused { name, error } => {
                    self.fail(name.as_ref(), error.clone(), report);
                    continue;
                }
            };
            let terms = [
                session.sandbox_in_words(),
                format!("limits: {}", session.limits_in_words()),
            ];
            for line in session.warnings.iter().cloned().chain(terms) {
                if !self.is_a_backlog {
                    tell(&format!("{}{line}", self.label(Some(&session.name))));
                } else if said.insert(line.clone()) {
                    tell(&line);
                }
            }
            report.describe(session, Ending::of(session));
            started.push((session, report));
        }
        started
    }

    fn fail(&self, name: Option<&String>, error: String, report: &mut Report) {
        tell(&format!("{}{error}", self.label(name)));
        report.status = Ending::Failed;
        report.error = Some(error);
    }

    /// Fills in one job's report. Whatever goes wrong is that job's alone.
    async fn follow(&self, session: &Session, report: &mut Report) {
        if !self.arguments.detach {
            if let Err(error) = self.watch(session, report).await {
                self.fail(Some(&session.name), format!("{error:#}"), report);
            }
        } else if session.last_run_at.is_some() {
            report.status = Ending::Running;
        } else if report.status != Ending::Running {
            self.say(report.status, session);
        }
    }

    async fn watch(&self, session: &Session, report: &mut Report) -> Result<()> {
        let label = self.label(Some(&session.name));
        let mut follower =
            Follower::from_the_beginning(self.host, session.clone(), &self.audience).await?;
        if !self.is_a_backlog {
            let verb = if session.state() == State::Queued {
                "will work"
            } else {
                "is working"
            };
            tell(&format!(
                "{} {verb} in {}",
                session.name,
                session.workspace.display()
            ));
            follower.label = Some(label.clone());
        }
        let (ending, session) = follower.finish().await?;
        report.describe(&session, ending);
        if session.last_turn_status == Some(crossdex_session::TurnStatus::Completed)
            && ending != Ending::Timeout
        {
            report.answer = follower.answer.take();
        }
        let of_the_turn = DiffScope {
            turn: Some("last".to_owned()),
            ..DiffScope::default()
        };
        if report.files_changed.is_none()
            && let Ok(diff) = self.host.diff(session.session_id, of_the_turn).await
        {
            report.count(&diff);
        }
        for warning in &session.checkpoint_warnings {
            tell(&format!("{label}{warning}"));
        }
        self.say(ending, &session);
        if self.is_one_job() && report.awaits_a_merge {
            tell(&format!(
                "its work is in a worktree: {}",
                self.audience.way_to_merge(&session.name)
            ));
        }
        Ok(())
    }

    fn print(&self, reports: &[Report]) -> Result<()> {
        if self.arguments.json {
            return print_json(&reports);
        }
        if self.arguments.detach {
            return reports
                .iter()
                .filter_map(|report| report.name.as_deref())
                .try_for_each(print);
        }
        if self.is_one_job() {
            let mut answers = reports.iter().filter_map(|report| report.answer.as_deref());
            return answers.try_for_each(|answer| print(answer.trim_end()));
        }
        print(&report::comparison(
            reports,
            self.entrants > 1,
            &self.audience,
        ))
    }
}
