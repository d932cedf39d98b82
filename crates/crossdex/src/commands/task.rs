//! `crossdex task`: one job for one agent, or a race between several.

use std::cell::RefCell;
use std::process::ExitCode;
use std::time::Instant;

use anyhow::{Result, ensure};
use crossdex_session::{
    Diff, Input, Lender, NewSession, Permission, Remote, Session, SessionId, Sessions, dollars,
};
use crossdex_setup::tell;
use futures_util::future::join_all;
use serde::Serialize;

use super::sessions::following::{Audience, Ending, Follower};
use crate::asking;
use crate::cli::{Approving, TaskArguments};
use crate::client::{connect, lend_variables};
use crate::output::{print, print_json, progress, table};

/// As a shell has it for Ctrl-C.
const INTERRUPTED: u8 = 130;
const LINES_OF_A_FAILED_CHECK: usize = 40;

/// How one agent did.
#[derive(Serialize)]
struct Report {
    session_id: Option<SessionId>,
    name: Option<String>,
    agent: Option<String>,
    model: Option<String>,
    status: Ending,
    answer: Option<String>,
    cost_usd: Option<f64>,
    seconds: f64,
    files_changed: Option<usize>,
    lines_added: Option<u64>,
    lines_removed: Option<u64>,
    check_passed: Option<bool>,
    error: Option<String>,
}

/// What all entrants share.
struct Job<'j> {
    arguments: &'j TaskArguments,
    host: &'j Remote,
    prompt: String,
    audience: Audience,
    is_race: bool,
    /// The sessions so far, for whoever presses Ctrl-C.
    made: RefCell<Vec<Session>>,
}

pub async fn task(arguments: TaskArguments) -> Result<ExitCode> {
    let prompt = asking::unless_piped(arguments.prompt.join(" "))?;
    ensure!(!prompt.trim().is_empty(), "the task is blank");
    ensure!(
        arguments
            .check
            .as_ref()
            .is_none_or(|check| !check.trim().is_empty()),
        "--check is blank"
    );
    let specs = specs(&arguments)?;
    let host = connect(&arguments.host).await?;
    let audience = Audience::new(&arguments.host, arguments.timeout);
    let job = Job {
        arguments: &arguments,
        host: &host,
        prompt,
        audience,
        is_race: specs.len() > 1,
        made: RefCell::default(),
    };
    let reports = tokio::select! {
        reports = join_all(specs.into_iter().map(|spec| job.enter(spec))) => reports,
        _ = tokio::signal::ctrl_c() => {
            job.made.borrow().iter().for_each(|session| job.say(Ending::Running, session));
            return Ok(INTERRUPTED.into());
        }
    };
    job.print(&reports)?;
    let codes = reports.iter().map(Report::exit_code);
    // In a race, one success is enough.
    Ok(if codes.clone().any(|code| code == 0) {
        0
    } else {
        codes.max().unwrap_or(1)
    }
    .into())
}

fn specs(arguments: &TaskArguments) -> Result<Vec<NewSession>> {
    let permission = match arguments.approve {
        Approving::Ask => None,
        Approving::All => Some(Permission::Allow),
        Approving::None => Some(Permission::Deny),
    };
    let may_edit = arguments.new.sandbox.is_none();
    let spec_on = |on| {
        anyhow::Ok(NewSession {
            name: arguments.name.clone(),
            may_edit,
            permission,
            ..arguments.new.spec_on(on, &arguments.host)?
        })
    };
    if arguments.new.on.len() < 2 {
        return Ok(vec![spec_on(arguments.new.on.first())?]);
    }
    let race_id = uuid::Uuid::new_v4();
    let stem = arguments
        .name
        .clone()
        .unwrap_or_else(|| format!("race-{:.4}", race_id.to_string()));
    let entrant = |(on, number): (_, u32)| {
        let spec = spec_on(Some(on))?;
        Ok(NewSession {
            name: Some(format!("{stem}-{number}")),
            worktree: Some(spec.worktree.unwrap_or_default()),
            race_id: Some(race_id),
            ..spec
        })
    };
    arguments.new.on.iter().zip(1..).map(entrant).collect()
}

impl Report {
    fn exit_code(&self) -> u8 {
        if self.check_passed == Some(false) {
            1
        } else {
            self.status.exit_code()
        }
    }

    fn describe(&mut self, session: Session) {
        (self.session_id, self.name, self.agent) = (
            Some(session.session_id),
            Some(session.name),
            Some(session.agent),
        );
        (self.model, self.cost_usd) = (session.settings.model, session.cost_usd);
        self.error = session.last_turn_error;
    }

    /// A checkout may have had changes before the task began.
    fn count(&mut self, before: &Diff, mut after: Diff) {
        after.files.retain(|file| !before.files.contains(file));
        self.files_changed = Some(after.files.len());
        self.lines_added = Some(after.files.iter().map(|file| file.added).sum());
        self.lines_removed = Some(after.files.iter().map(|file| file.removed).sum());
    }

    fn row(&self) -> Vec<String> {
        let or_dash = |cell: Option<String>| cell.unwrap_or_else(|| "-".to_owned());
        vec![
            or_dash(self.name.clone()),
            or_dash(self.agent.clone()),
            or_dash(self.model.clone()),
            serde_json::json!(self.status)
                .as_str()
                .unwrap_or_default()
                .replace('_', " "),
            or_dash(
                self.check_passed
                    .map(|passed| if passed { "passed" } else { "failed" }.to_owned()),
            ),
            self.cost_usd.map_or("unknown".to_owned(), dollars),
            format!("{:.0} s", self.seconds),
            or_dash(
                self.lines_added
                    .zip(self.lines_removed)
                    .map(|(added, removed)| format!("+{added} -{removed}")),
            ),
        ]
    }
}

impl Job<'_> {
    fn say(&self, ending: Ending, session: &Session) {
        tell(&format!(
            "{}: {}",
            session.name,
            self.audience.explain(ending, session)
        ));
    }

    /// Whatever goes wrong is this entrant's alone.
    async fn enter(&self, spec: NewSession) -> Report {
        let (
            session_id,
            name,
            answer,
            cost_usd,
            files_changed,
            lines_added,
            lines_removed,
            check_passed,
            error,
        ) = Default::default();
        let (agent, model, asked_name) = (
            spec.agent.clone(),
            spec.settings.model.clone(),
            spec.name.clone(),
        );
        let mut report = Report {
            session_id,
            name,
            agent,
            model,
            status: Ending::Failed,
            answer,
            cost_usd,
            seconds: 0.0,
            files_changed,
            lines_added,
            lines_removed,
            check_passed,
            error,
        };
        if let Err(error) = self.work(spec, &mut report).await {
            let who = report
                .name
                .as_ref()
                .or(asked_name.as_ref())
                .filter(|_| self.is_race);
            tell(&format!(
                "{}{error:#}",
                who.map(|who| format!("{who}: ")).unwrap_or_default()
            ));
            (report.status, report.error) = (Ending::Failed, Some(format!("{error:#}")));
        }
        report
    }

    async fn work(&self, spec: NewSession, report: &mut Report) -> Result<()> {
        let session = self.host.create(spec).await?;
        let (id, label) = (
            session.session_id,
            if self.is_race {
                format!("{}: ", session.name)
            } else {
                String::new()
            },
        );
        // The turn says that one itself.
        let is_new =
            |warning: &&String| self.arguments.detach || !warning.contains("in this checkout too");
        session
            .warnings
            .iter()
            .filter(is_new)
            .for_each(|warning| tell(&format!("{label}{warning}")));
        report.describe(session.clone());
        self.made.borrow_mut().push(session.clone());
        lend_variables(self.host, &self.arguments.host, id, Lender::Command).await?;
        let input = Input {
            text: self.prompt.clone(),
            ..Input::default()
        };
        if self.arguments.detach {
            self.host.input(id, input).await?;
            report.status = Ending::Running;
            return Ok(());
        }

        tell(&format!(
            "{} is working in {}",
            session.name,
            session.workspace.display()
        ));
        let before = self.host.diff(id).await;
        let mut follower = Follower::start(self.host, id, &self.audience).await?;
        follower.label = Some(label.clone());
        let began = Instant::now();
        report.status = follower
            .finish(Some(&self.host.input(id, input).await?))
            .await?;
        report.seconds = began.elapsed().as_millis() as f64 / 1000.0;
        report.answer = follower.answer.filter(|_| report.status == Ending::Done);
        if let (Ok(before), Ok(after)) = (before, self.host.diff(id).await) {
            report.count(&before, after);
        }
        if let (Ending::Done, Some(command)) = (report.status, &self.arguments.check) {
            tokio::select! {
                passed = self.check(id, command, &label) => report.check_passed = Some(passed?),
                () = self.audience.out_of_time() => report.status = Ending::Timeout,
            }
        }
        let session = self.host.get(id).await.or_else(|error| {
            if report.status == Ending::Interrupted {
                Ok(session)
            } else {
                Err(error)
            }
        })?;
        self.say(report.status, &session);
        if session.worktree.is_some() && !self.is_race && report.files_changed > Some(0) {
            tell(&format!(
                "its work is in a worktree: {}",
                self.next_steps(&session.name)
            ));
        }
        report.describe(session);
        Ok(())
    }

    async fn check(&self, id: SessionId, command: &str, label: &str) -> Result<bool> {
        let check = self.host.check(id, command.to_owned()).await?;
        if check.has_passed() {
            tell(&format!("{label}the check passed"));
            return Ok(true);
        }
        let lines: Vec<_> = check.output.lines().collect();
        for line in &lines[lines.len().saturating_sub(LINES_OF_A_FAILED_CHECK)..] {
            progress(&format!("{label}{line:.500}"));
        }
        tell(&format!(
            "{label}the check failed with code {}",
            check.exit_code
        ));
        Ok(false)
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
            return reports
                .iter()
                .filter_map(|report| report.answer.as_deref())
                .try_for_each(|answer| print(answer.trim_end()));
        }
        print(&table(
            &[
                "NAME", "AGENT", "MODEL", "STATE", "CHECK", "COST", "TIME", "LINES",
            ],
            reports.iter().map(Report::row),
        ))?;
        let with_work = reports
            .iter()
            .filter(|report| report.files_changed > Some(0));
        with_work
            .filter_map(|report| report.name.as_deref())
            .try_for_each(|name| print(&self.next_steps(name)))
    }
}
