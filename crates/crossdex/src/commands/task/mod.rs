//! `crossdex task`: asks the host for a job, and shows how it goes.

mod report;

use std::process::ExitCode;

use anyhow::{Result, bail, ensure};
use crossdex_session::{
    DiffScope, Entrant, Lender, NewJob, NewSession, Permission, Session, Sessions,
};
use crossdex_setup::tell;
use futures_util::future::join_all;

use self::report::{COLUMNS, Report};
use super::sessions::following::{Audience, Ending, Follower, check_trouble};
use crate::asking;
use crate::cli::{Approving, TaskArguments};
use crate::client::{AnyHost, connect, shell_variables};
use crate::output::{print, print_json, progress, table};

/// As a shell has it for Ctrl-C.
const INTERRUPTED: u8 = 130;

/// What the followers of all entrants share.
struct Task<'t> {
    arguments: &'t TaskArguments,
    host: &'t AnyHost,
    audience: Audience,
    is_race: bool,
}

/// Runs the command.
pub async fn task(arguments: TaskArguments) -> Result<ExitCode> {
    let job = job_of(&arguments)?;
    let host = connect(&arguments.host).await?;
    let task = Task {
        arguments: &arguments,
        host: &host,
        audience: Audience::new(&arguments.host, arguments.timeout),
        is_race: job.entrants.len() > 1,
    };
    let mut reports: Vec<_> = job.entrants.iter().map(Report::of).collect();
    let entrants = tokio::select! {
        entrants = host.start_job(job) => entrants?,
        _ = tokio::signal::ctrl_c() => {
            tell(&format!("the host goes on starting it; `crossdex sessions list{}` shows it", task.audience.place));
            return Ok(INTERRUPTED.into());
        }
    };
    let following = entrants
        .iter()
        .zip(&mut reports)
        .map(|(entrant, report)| task.follow(entrant, report));
    tokio::select! {
        _ = join_all(following) => {}
        _ = tokio::signal::ctrl_c() => {
            task.say_that_they_go_on(&entrants);
            return Ok(INTERRUPTED.into());
        }
    };
    task.print(&reports)?;
    let codes = reports.iter().map(Report::exit_code);
    // In a race, one success is enough.
    let has_a_success = codes.clone().any(|code| code == 0);
    Ok(if has_a_success {
        0
    } else {
        codes.max().unwrap_or(1)
    }
    .into())
}

fn job_of(arguments: &TaskArguments) -> Result<NewJob> {
    let prompt = asking::unless_piped(arguments.prompt.join(" "))?;
    ensure!(!prompt.trim().is_empty(), "the task is blank");
    let is_blank = |check: &String| check.trim().is_empty();
    ensure!(
        !arguments.check.as_ref().is_some_and(is_blank),
        "--check is blank"
    );
    let entrant = |on| {
        anyhow::Ok(NewSession {
            may_edit: !arguments
                .new
                .sandbox
                .as_ref()
                .is_some_and(|mode| mode.eq_ignore_ascii_case("read-only")),
            permission: match arguments.approve {
                Approving::Ask => None,
                Approving::All => Some(Permission::Allow),
                Approving::None => Some(Permission::Deny),
            },
            ..arguments.new.spec_on(on, &arguments.host)?
        })
    };
    let entrants = match &arguments.new.on[..] {
        [] => vec![entrant(None)?],
        several => several
            .iter()
            .map(|on| entrant(Some(on)))
            .collect::<Result<_>>()?,
    };
    Ok(NewJob {
        prompt,
        entrants,
        name: arguments.name.clone(),
        check: arguments.check.clone(),
        variables: shell_variables(&arguments.host, Lender::Command),
        is_followed: !arguments.detach,
        ..NewJob::default()
    })
}

impl Task<'_> {
    fn say(&self, ending: Ending, session: &Session) {
        tell(&format!(
            "{}: {}",
            session.name,
            self.audience.explain(ending, session)
        ));
    }

    fn say_that_they_go_on(&self, entrants: &[Entrant]) {
        for entrant in entrants {
            if let Entrant::Started { session, .. } = entrant {
                self.say(Ending::Running, session);
            }
        }
    }

    /// What stands before a line about one entrant.
    fn label(&self, name: Option<&String>) -> String {
        match name {
            Some(name) if self.is_race => format!("{name}: "),
            _ => String::new(),
        }
    }

    /// Fills in one entrant's report. Whatever goes wrong is that entrant's alone.
    async fn follow(&self, entrant: &Entrant, report: &mut Report) {
        let (name, error) = match entrant {
            Entrant::Refused { name, error } => (name.as_ref(), error.clone()),
            Entrant::Started { session, run_id } => {
                match self.watch(session, run_id, report).await {
                    Ok(()) => return,
                    Err(error) => (Some(&session.name), format!("{error:#}")),
                }
            }
        };
        tell(&format!("{}{error}", self.label(name)));
        report.status = Ending::Failed;
        report.error = Some(error);
    }

    async fn watch(&self, session: &Session, run: &str, report: &mut Report) -> Result<()> {
        let id = session.session_id;
        let label = self.label(Some(&session.name));
        for warning in &session.warnings {
            tell(&format!("{label}{warning}"));
        }
        tell(&format!("{label}{}", session.sandbox_in_words()));
        tell(&format!("{label}limits: {}", session.limits_in_words()));
        report.describe(session);
        if self.arguments.detach {
            report.status = Ending::Running;
            return Ok(());
        }

        tell(&format!(
            "{} is working in {}",
            session.name,
            session.workspace.display()
        ));
        let mut follower =
            Follower::from_the_beginning(self.host, session.clone(), &self.audience).await?;
        follower.label = Some(label.clone());
        report.status = follower.finish(Some(run)).await?;
        report.seconds = follower.seconds_worked;
        if report.status == Ending::Done {
            report.answer = follower.answer.take();
        }
        let of_the_turn = DiffScope {
            turn: Some(run.to_owned()),
            into: None,
        };
        if let Ok(diff) = self.host.diff(id, of_the_turn).await {
            report.count(&diff);
        }
        if report.status == Ending::Done && self.arguments.check.is_some() {
            self.show_check(&follower, &label, report).await?;
        }
        let session = match self.host.get(id).await {
            Err(_) if report.status == Ending::Interrupted => session.clone(),
            stored => stored?,
        };
        for warning in &session.checkpoint_warnings {
            tell(&format!("{label}{warning}"));
        }
        self.say(report.status, &session);
        if session.worktree.is_some() && !self.is_race && report.files_changed > Some(0) {
            tell(&format!(
                "its work is in a worktree: {}",
                self.next_steps(&session.name)
            ));
        }
        report.describe(&session);
        Ok(())
    }

    async fn show_check(
        &self,
        follower: &Follower<'_>,
        label: &str,
        report: &mut Report,
    ) -> Result<()> {
        let Some(session) = follower.once_checked().await? else {
            report.status = Ending::Timeout;
            return Ok(());
        };
        let Some(check) = &session.check else {
            bail!(
                check_trouble(&session)
                    .unwrap_or_else(|| "another turn began before the check ended".to_owned())
            );
        };
        report.check_passed = Some(check.has_passed());
        if check.has_passed() {
            tell(&format!("{label}the check passed"));
            return Ok(());
        }
        for line in check.output.lines() {
            progress(&format!("{label}{line}"));
        }
        tell(&format!(
            "{label}the check failed with code {}",
            check.exit_code
        ));
        Ok(())
    }

    fn next_steps(&self, name: &str) -> String {
        format!(
            "`crossdex sessions diff {name}{0}`, then `crossdex sessions merge {name}{0}`",
            self.audience.place
        )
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
        if !self.is_race {
            let mut answers = reports.iter().filter_map(|report| report.answer.as_deref());
            return answers.try_for_each(|answer| print(answer.trim_end()));
        }
        print(&table(&COLUMNS, reports.iter().map(Report::row)))?;
        let with_work = reports
            .iter()
            .filter(|report| report.files_changed > Some(0));
        with_work
            .filter_map(|report| report.name.as_deref())
            .try_for_each(|name| print(&self.next_steps(name)))
    }
}
