//! `crossdex sessions`.

pub(super) mod audience;
pub(super) mod ending;
mod exec;
pub(super) mod following;
mod forward;
mod judging;
mod moving;
mod removing;
pub(super) mod report;
pub(super) mod show;
mod transcript;
mod waiting;
mod work;

use crate::asking;
use std::process::ExitCode;

use crate::client::AnyHost;
use anyhow::{Context, Result, bail, ensure};
use crossdex_bridge::agents::MARK_VARIABLE;
use crossdex_session::Excerpt;
use crossdex_session::{
    Answer, Body, Cancelled, Event, Fold, Input, Lender, NewSession, Outcome, Query, Read, Session,
    SessionId, Sessions, Start, State, Status,
};
use crossdex_session::{Limits, Update};
use crossdex_setup::tell;
use futures_util::TryStreamExt;
use serde_json::{Value, json};

use crate::cli::{ExportFormat, HostArguments, NewArguments, SessionsArguments, SessionsCommand};
use crate::client::{connect, lend_variables, lookup};
use crate::output::{self, print, print_json};

/// One `crossdex sessions` command: its host, and how it prints.
struct Invocation<'h> {
    host: &'h AnyHost,
    place: &'h HostArguments,
    as_json: bool,
}

/// Runs one of the commands under `sessions`.
pub async fn sessions(arguments: SessionsArguments) -> Result<ExitCode> {
    let host = connect(&arguments.host).await?;
    let invocation = Invocation {
        host: &host,
        place: &arguments.host,
        as_json: arguments.json,
    };
    carry_out(
        arguments.command.unwrap_or(SessionsCommand::List),
        &invocation,
    )
    .await
}

async fn carry_out(command: SessionsCommand, invocation: &Invocation<'_>) -> Result<ExitCode> {
    use SessionsCommand::*;
    let find = async |name: &str| lookup::find(invocation.host, name).await;
    match command {
        List => invocation.list().await,
        New { name, named, new } => invocation.create(name.or(named), &new).await,
        Show { session } => invocation.show(find(&session).await?).await,
        Send {
            session,
            text,
            wait,
        } => {
            invocation
                .send(find(&session).await?.session_id, text.join(" "), wait)
                .await
        }
        Logs { session, follow } => {
            invocation
                .logs(find(&session).await?.session_id, follow)
                .await
        }
        Approve {
            session,
            approval,
            reject,
        } => {
            invocation
                .answer(find(&session).await?.session_id, approval, reject)
                .await
        }
        Cancel { session } => invocation.cancel(find(&session).await?).await,
        Pause { session } => invocation.pause(find(&session).await?).await,
        Resume { session } => invocation.resume(find(&session).await?.session_id).await,
        Export { session, format } => {
            invocation
                .export(find(&session).await?.session_id, format)
                .await
        }
        Prune {
            older_than,
            dry_run,
            force,
        } => invocation.prune(older_than, dry_run, force).await,
        Diff(asked) => invocation.diff(find(&asked.session).await?, asked).await,
        Check { session, command } => {
            return invocation.check(find(&session).await?, command).await;
        }
        Compare { session } => invocation.compare(find(&session).await?).await,
        Merge(asked) => return invocation.merge_each(asked).await,
        Undo(asked) => invocation.undo(find(&asked.session).await?, asked).await,
        Push(asked) => invocation.push(find(&asked.session).await?, asked).await,
        Forward(asked) => return invocation.forward(find(&asked.session).await?, asked).await,
        Path { session } => invocation.path(&find(&session).await?),
        Exec { session, command } => return invocation.exec(find(&session).await?, &command).await,
        Wait {
            sessions, timeout, ..
        } => return invocation.wait(&sessions, timeout).await,
        Search { words, limit } => invocation.search(words.join(" "), limit).await,
        Rename { session, name } => invocation.rename(find(&session).await?, name).await,
        Limit { session, limits } => {
            invocation
                .limit(find(&session).await?, limits.limits())
                .await
        }
        Import {
            thread, name, new, ..
        } => invocation.import(thread, name, &new).await,
        Fork(asked) => invocation.fork(find(&asked.session).await?, asked).await,
        Rm {
            sessions, force, ..
        } => return invocation.remove_each(&sessions, force).await,
    }?;
    Ok(ExitCode::SUCCESS)
}

impl Invocation<'_> {
    fn report(&self, json: &Value, words: &str) -> Result<()> {
        if self.as_json {
            print_json(json)
        } else {
            print(words)
        }
    }

    /// Does a deed for each session, and one's failure does not stop the rest. The JSON is a list unless one was named.
    async fn for_each(
        &self,
        sessions: &[Session],
        is_one: bool,
        deed: impl AsyncFn(&Session) -> Result<(Value, String)>,
    ) -> Result<ExitCode> {
        let mut records = Vec::new();
        let mut code = ExitCode::SUCCESS;
        for session in sessions {
            let mut record = match deed(session).await {
                outcome if is_one => {
                    return outcome
                        .and_then(|(json, words)| self.report(&json, &words))
                        .map(|()| code);
                }
                Ok((json, _)) if self.as_json => json,
                Ok((json, words)) => print(&words).map(|()| json)?,
                Err(error) => {
                    let cause = format!("{error:#}");
                    match cause.starts_with(&format!("{} ", session.name)) {
                        true => tell(&cause),
                        false => tell(&format!("{}: {cause}", session.name)),
                    }
                    code = ExitCode::FAILURE;
                    json!({ "error": cause })
                }
            };
            record["name"] = json!(session.name);
            records.push(record);
        }
        if self.as_json {
            print_json(&records)?;
        }
        Ok(code)
    }

    async fn lend_variables(&self, id: SessionId) -> Result<()> {
        lend_variables(self.host, self.place, id, Lender::Command).await
    }

    async fn list(&self) -> Result<()> {
        let all = lookup::all(self.host, Query::default()).await?;
        let all = lookup::looked_at(self.host, all).await;
        if all.is_empty() {
            return self.report(
                &json!(all),
                "There are no sessions yet. `crossdex attach` starts one.",
            );
        }
        self.report(&json!(all), &show::list(&all))
    }

    async fn create(&self, name: Option<String>, choices: &NewArguments) -> Result<()> {
        let spec = NewSession {
            name,
            ..choices.spec(self.place)?
        };
        self.announce(self.host.create(spec).await?).await
    }

    async fn search(&self, words: String, most: u8) -> Result<()> {
        ensure!(
            words.contains(char::is_alphanumeric),
            "give a word to search for"
        );
        let page = self
            .host
            .list(Query {
                words: Some(words),
                page_size: Some(most.into()),
                ..Query::default()
            })
            .await?;
        ensure!(
            page.sessions
                .iter()
                .all(|session| session.matching_line.is_some()),
            "that host cannot search its sessions"
        );
        if !page.next_page_token.is_empty() {
            tell(&format!(
                "these are the newest {most}; add a word, or raise --limit"
            ));
        }
        self.report(&json!(page.sessions), &show::matches(&page.sessions))
    }

    async fn rename(&self, session: Session, name: String) -> Result<()> {
        let renamed = self
            .host
            .update(
                session.session_id,
                Update {
                    title: Some(name),
                    renames: true,
                    ..Update::default()
                },
            )
            .await?;
        self.report(
            &json!(renamed),
            &format!("{} is now {}.", session.name, renamed.name),
        )
    }

    async fn limit(&self, mut session: Session, limits: Limits) -> Result<()> {
        if !limits.is_empty() {
            ensure!(
                std::env::var_os(MARK_VARIABLE).is_none(),
                "an agent may not change a limit; its user can, in their own terminal"
            );
            session = self
                .host
                .update(
                    session.session_id,
                    Update {
                        limits,
                        ..Update::default()
                    },
                )
                .await?;
        }
        let in_force = session
            .limits_in_force
            .context("that host keeps no limits")?;
        self.report(
            &json!(session),
            &format!(
                "Limits: {in_force}.\nCost so far: {}.",
                session.cost_in_words()
            ),
        )
    }

    /// For a session that has just been made.
    async fn announce(&self, session: Session) -> Result<()> {
        self.lend_variables(session.session_id).await?;
        for warning in &session.warnings {
            tell(warning);
        }
        self.report(
            &json!(session),
            &format!("{} {}", session.session_id, session.name),
        )
    }

    async fn logs(&self, id: SessionId, follow: bool) -> Result<()> {
        let read = Read {
            start: Start::Beginning,
            follow,
            with_frames: false,
            may_join: false,
        };
        self.tell(id, read, Fold::default(), |_| false).await?;
        ensure!(!follow, "the session is gone");
        Ok(())
    }

    async fn export(&self, id: SessionId, format: ExportFormat) -> Result<()> {
        if matches!(format, ExportFormat::Markdown) && !self.as_json {
            return print(&transcript::markdown(&self.host.snapshot(id).await?));
        }
        let read = Read {
            start: Start::Beginning,
            follow: false,
            with_frames: true,
            may_join: false,
        };
        let as_json = Self {
            as_json: true,
            ..*self
        };
        as_json.tell(id, read, Fold::default(), |_| false).await?;
        Ok(())
    }

    async fn pause(&self, session: Session) -> Result<()> {
        if session.status != Status::Paused || session.is_under_way() {
            self.host.pause(session.session_id).await?;
        }
        self.report(&json!(self.host.get(session.session_id).await?), "Paused.")
    }

    async fn resume(&self, id: SessionId) -> Result<()> {
        self.lend_variables(id).await?;
        self.host.resume(id).await?;
        let session = self.host.get(id).await?;
        let words = match session.job {
            Some(_) if session.has_not_begun() => {
                "It is queued again. `crossdex sessions wait` shows how it goes."
            }
            Some(_) if !session.is_under_way() && !session.state().is_a_success() => {
                "Ready. A message makes the job go on."
            }
            _ => "Ready.",
        };
        self.report(&json!(session), words)
    }

    async fn show(&self, session: Session) -> Result<()> {
        let id = self.host.looked_at(session).await.session_id;
        let snapshot = self.host.excerpt(id, Excerpt::tip()).await?;
        let mut record = json!(snapshot.session);
        let approvals = snapshot.open.approvals.iter();
        record["approvals"] = approvals
            .map(|asked| json!({ "hitl_id": asked.hitl_id, "payload": asked.payload }))
            .collect();
        self.report(&record, &show::details(&snapshot))
    }

    async fn cancel(&self, before: Session) -> Result<()> {
        let outcome = self.host.cancel(before.session_id, None).await?;
        let after = self.host.get(before.session_id).await?;
        let left = &after.running_commands;
        let mut words = match outcome {
            Cancelled::NoTurn if before.is_under_way() && after.state() == State::Interrupted => {
                if before.state() == State::Checking {
                    "The check is cancelled."
                } else {
                    "The job is cancelled."
                }
            }
            Cancelled::NoTurn if before.running_commands.len() > left.len() => {
                "No turn is running. The commands that ran on are ended."
            }
            Cancelled::NoTurn => "No turn is running.",
            Cancelled::Acked { .. } => "Cancelled.",
        }
        .to_owned();
        words.extend(
            left.iter()
                .map(|running| format!("\nStill running: {}", show::command(&running.command))),
        );
        self.report(&json!(outcome), &words)
    }

    /// Prints events up to the last one, and returns that.
    async fn tell(
        &self,
        id: SessionId,
        read: Read,
        open: Fold,
        is_last: impl Fn(&Event) -> bool,
    ) -> Result<Option<Event>> {
        let mut batches = self.host.events(id, read).await?;
        let mut running = transcript::RunningText::after(open);
        while let Some(batch) = batches.try_next().await? {
            for event in batch {
                if self.as_json {
                    print_json(&event)
                } else {
                    output::write(&running.tell(&event))
                }?;
                if is_last(&event) {
                    return Ok(Some(event));
                }
            }
        }
        Ok(None)
    }

    async fn send(&self, id: SessionId, text: String, wait: bool) -> Result<()> {
        self.lend_variables(id).await?;
        let input = Input {
            text: asking::unless_piped(text)?,
            ..Input::default()
        };
        if !wait {
            let run = self.host.input(id, input).await?;
            return self.report(
                &json!({ "run_id": run }),
                "Sent. `crossdex sessions logs --follow` shows what happens.",
            );
        }
        let before = self.host.excerpt(id, Excerpt::tip()).await?;
        let run = self.host.input(id, input).await?;
        let read = Read {
            start: Start::After(before.cursor),
            follow: true,
            with_frames: false,
            may_join: false,
        };
        let last = self
            .tell(id, read, before.open, |event| {
                event.body.ends_run() && event.run_id.as_ref() == Some(&run)
            })
            .await?;
        if let Ok(session) = self.host.get(id).await {
            for warning in &session.checkpoint_warnings {
                tell(warning);
            }
            if session.job.is_some() {
                self.wait_for_its_verdict(id).await?;
            }
        }
        match last.map(|event| event.body) {
            Some(Body::RunCompleted {
                interrupted: false, ..
            }) => Ok(()),
            _ => bail!("the turn did not finish"),
        }
    }

    async fn answer(&self, id: SessionId, wanted: Option<String>, rejects: bool) -> Result<()> {
        let mut waiting = self.host.excerpt(id, Excerpt::tip()).await?.open.approvals;
        waiting.retain(|pending| {
            wanted
                .as_ref()
                .is_none_or(|start| pending.hitl_id.starts_with(start.trim()))
        });
        let pending = match &waiting[..] {
            [pending] => pending,
            [] => bail!("no such approval is waiting"),
            _ => bail!(
                "{} approvals are waiting; give the id of one from `crossdex sessions show`",
                waiting.len()
            ),
        };
        let (outcome, word) = if rejects {
            (Outcome::Reject, "Rejected")
        } else {
            (Outcome::Approve, "Approved")
        };
        self.host
            .answer(id, pending.hitl_id.clone(), Answer::from(outcome))
            .await?;
        let record = json!({ "hitl_id": pending.hitl_id, "approved": !rejects });
        self.report(
            &record,
            &format!("{word}: {}", show::question(&pending.payload)),
        )
    }
}
