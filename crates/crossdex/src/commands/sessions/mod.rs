//! `crossdex sessions`.

mod show;
mod transcript;

use std::io::IsTerminal;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use crossdex_session::{
    Activity, Answer, Body, Cancelled, Event, Fold, Input, Lender, NewSession, Outcome, Query,
    Read, Session, SessionId, Sessions, Start, Status, Time,
};
use crossdex_setup::tell;
use futures_util::TryStreamExt;
use serde_json::{Value, json};

use crate::cli::{ExportFormat, SessionsArguments, SessionsCommand};
use crate::client::{connect, lend_variables, lookup};
use crate::output::{self, print, print_json};

/// One `crossdex sessions` command: its host, and how it prints.
struct Invocation<'h> {
    host: &'h dyn Sessions,
    as_json: bool,
}

pub async fn sessions(arguments: SessionsArguments) -> Result<ExitCode> {
    let host = connect(&arguments.host).await?;
    let client = Invocation {
        host: &host,
        as_json: arguments.json,
    };
    let id_of = async |name: &str| anyhow::Ok(lookup::find(&host, name).await?.session_id);
    let driven = async |name: &str| {
        let id = id_of(name).await?;
        lend_variables(&host, &arguments.host, id, Lender::Command)
            .await
            .map(|()| id)
    };
    match arguments.command.unwrap_or(SessionsCommand::List) {
        SessionsCommand::List => {
            let all = lookup::all(&host, Query::default()).await?;
            let none = "There are no sessions yet. `crossdex attach` starts one.";
            client.report(
                &json!(all),
                &if all.is_empty() {
                    none.to_owned()
                } else {
                    show::list(&all)
                },
            )
        }
        SessionsCommand::New { name, named, new } => {
            let session = host
                .create(NewSession {
                    name: name.or(named),
                    ..new.spec(&arguments.host)?
                })
                .await?;
            lend_variables(&host, &arguments.host, session.session_id, Lender::Command).await?;
            session.warnings.iter().for_each(|warning| tell(warning));
            client.report(
                &json!(session),
                &format!("{} {}", session.session_id, session.name),
            )
        }
        SessionsCommand::Show { session } => client.show(id_of(&session).await?).await,
        SessionsCommand::Send {
            session,
            text,
            wait,
        } => {
            client
                .send(driven(&session).await?, text.join(" "), wait)
                .await
        }
        SessionsCommand::Logs { session, follow } => {
            let read = Read {
                start: Start::Beginning,
                follow,
                with_frames: false,
                may_join: false,
            };
            client
                .tell(id_of(&session).await?, read, Fold::default(), |_| false)
                .await?;
            if follow {
                bail!("the session is gone")
            } else {
                Ok(())
            }
        }
        SessionsCommand::Approve {
            session,
            approval,
            reject,
        } => {
            client
                .answer(id_of(&session).await?, approval, reject)
                .await
        }
        SessionsCommand::Cancel { session } => {
            client.cancel(lookup::find(&host, &session).await?).await
        }
        SessionsCommand::Pause { session } => {
            let session = lookup::find(&host, &session).await?;
            if session.status != Status::Paused {
                host.pause(session.session_id).await?;
            }
            client.report(&json!(host.get(session.session_id).await?), "Paused.")
        }
        SessionsCommand::Resume { session } => {
            let id = driven(&session).await?;
            host.resume(id).await?;
            client.report(&json!(host.get(id).await?), "Ready.")
        }
        SessionsCommand::Export {
            session,
            format: ExportFormat::Markdown,
        } if !client.as_json => print(&transcript::markdown(
            &host.snapshot(id_of(&session).await?).await?,
        )),
        SessionsCommand::Export { session, .. } => {
            let read = Read {
                start: Start::Beginning,
                follow: false,
                with_frames: true,
                may_join: false,
            };
            Invocation {
                as_json: true,
                ..client
            }
            .tell(id_of(&session).await?, read, Fold::default(), |_| false)
            .await
            .map(drop)
        }
        SessionsCommand::Prune {
            older_than,
            dry_run,
        } => client.prune(older_than, dry_run).await,
        SessionsCommand::Rm { session, force } => {
            client
                .remove(lookup::find(&host, &session).await?, force)
                .await
        }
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

    async fn show(&self, id: SessionId) -> Result<()> {
        let snapshot = self.host.snapshot(id).await?;
        let mut record = json!(snapshot.session);
        let approvals = snapshot.open.approvals.iter();
        record["approvals"] = approvals
            .map(|asked| json!({ "hitl_id": asked.hitl_id, "payload": asked.payload }))
            .collect();
        self.report(&record, &show::details(&snapshot))
    }

    async fn cancel(&self, before: Session) -> Result<()> {
        let outcome = self.host.cancel(before.session_id, None).await?;
        let left = self.host.get(before.session_id).await?.running_commands;
        let mut words = match outcome {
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

    /// A script is never asked.
    async fn remove(&self, session: Session, force: bool) -> Result<()> {
        let is_working = session.activity != Activity::Idle || !session.running_commands.is_empty();
        if is_working
            && !force
            && !self.as_json
            && std::io::stdin().is_terminal()
            && std::io::stderr().is_terminal()
        {
            tell(&format!(
                "{} is working. Delete it and its history? [y/N]",
                session.name
            ));
            let answer = std::io::stdin()
                .lines()
                .next()
                .transpose()?
                .unwrap_or_default();
            ensure!(
                ["y", "yes"].contains(&answer.trim().to_lowercase().as_str()),
                "nothing was deleted"
            );
        }
        self.host.destroy(session.session_id).await?;
        self.report(
            &json!({ "removed": session.session_id }),
            &format!("Removed {}.", session.name),
        )
    }

    /// Prints events up to the last one, and returns that.
    async fn tell(
        &self,
        id: SessionId,
        read: Read,
        open: Fold,
        is_last: impl Fn(&Event) -> bool,
    ) -> Result<Option<Event>> {
        let (mut batches, mut running) = (
            self.host.events(id, read).await?,
            transcript::RunningText::after(open),
        );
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
        let text = if text == "-" {
            std::io::read_to_string(std::io::stdin()).context("cannot read stdin")?
        } else {
            text
        };
        let input = Input {
            text,
            ..Input::default()
        };
        if !wait {
            let run = self.host.input(id, input).await?;
            return self.report(
                &json!({ "run_id": run }),
                "Sent. `crossdex sessions logs --follow` shows what happens.",
            );
        }
        let before = self.host.snapshot(id).await?;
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
        match last.map(|event| event.body) {
            Some(Body::RunCompleted {
                interrupted: false, ..
            }) => Ok(()),
            _ => bail!("the turn did not finish"),
        }
    }

    async fn prune(&self, older_than: Duration, dry_run: bool) -> Result<()> {
        let before = Time(
            Time::now()
                .0
                .saturating_sub(older_than.as_millis().try_into().unwrap_or(u64::MAX)),
        );
        let is_old = |session: &Session| {
            session.activity == Activity::Idle
                && session.running_commands.is_empty()
                && session.damage.is_none()
                && session.recency() < before
        };
        let mut removed = Vec::new();
        for session in lookup::all(self.host, Query::default())
            .await?
            .into_iter()
            .filter(is_old)
        {
            // It may have been taken up again since the list was made.
            if !is_old(&self.host.get(session.session_id).await?) {
                continue;
            }
            if !dry_run {
                self.host.destroy(session.session_id).await?;
            }
            removed.push(session);
        }
        let (ids, names): (Vec<_>, String) = removed
            .iter()
            .map(|session| (session.session_id, format!("{}\n", session.name)))
            .unzip();
        let verb = if dry_run { "Would remove" } else { "Removed" };
        self.report(
            &json!({ "removed": ids, "dry_run": dry_run }),
            &format!("{names}{verb} {} of the sessions.", ids.len()),
        )
    }

    async fn answer(&self, id: SessionId, wanted: Option<String>, rejects: bool) -> Result<()> {
        let mut waiting = self.host.snapshot(id).await?.open.approvals;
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
