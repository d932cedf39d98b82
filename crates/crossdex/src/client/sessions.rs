//! `crossdex sessions`.

use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use crossdex_session::{
    Activity, Answer, Body, Cancelled, Event, Fold, Input, NewSession, Outcome, Query, Read, Session, SessionId,
    Sessions, Start, Status, Time,
};
use futures_util::TryStreamExt;
use serde_json::{Value, json};

use super::{connect, lookup, show, transcript};
use crate::cli::{ExportFormat, SessionsArguments, SessionsCommand};
use crate::output::{self, print, print_json};

struct Client<'h> {
    host: &'h dyn Sessions,
    as_json: bool,
}

pub async fn sessions(arguments: SessionsArguments) -> Result<ExitCode> {
    let host = connect(&arguments.host).await?;
    let client = Client { host: &host, as_json: arguments.json };
    let id_of = async |name: &str| anyhow::Ok(lookup::find(&host, name).await?.session_id);
    match arguments.command.unwrap_or(SessionsCommand::List) {
        SessionsCommand::List => {
            let all = lookup::all(&host, Query::default()).await?;
            let none = "There are no sessions yet. `crossdex attach` starts one.";
            client.report(&json!(all), &if all.is_empty() { none.to_owned() } else { show::list(&all) })
        }
        SessionsCommand::New { name, named, new } => {
            let session = host.create(NewSession { name: name.or(named), ..new.spec(&arguments.host)? }).await?;
            client.report(&json!(session), &format!("{} {}", session.session_id, session.name))
        }
        SessionsCommand::Show { session } => {
            let snapshot = host.snapshot(id_of(&session).await?).await?;
            let mut record = json!(snapshot.session);
            let approvals = snapshot.open.approvals.iter();
            record["approvals"] =
                approvals.map(|asked| json!({ "hitl_id": asked.hitl_id, "payload": asked.payload })).collect();
            client.report(&record, &show::details(&snapshot))
        }
        SessionsCommand::Send { session, text, wait } => {
            client.send(id_of(&session).await?, text.join(" "), wait).await
        }
        SessionsCommand::Logs { session, follow } => {
            let read = Read { start: Start::Beginning, follow, with_frames: false, may_join: false };
            client.tell(id_of(&session).await?, read, Fold::default(), |_| false).await?;
            if follow { bail!("the session is gone") } else { Ok(()) }
        }
        SessionsCommand::Approve { session, approval, reject } => {
            client.answer(id_of(&session).await?, approval, reject).await
        }
        SessionsCommand::Cancel { session } => {
            let outcome = host.cancel(id_of(&session).await?, None).await?;
            client.report(
                &json!(outcome),
                if outcome == Cancelled::NoTurn { "No turn is running." } else { "Cancelled." },
            )
        }
        SessionsCommand::Pause { session } => {
            let session = lookup::find(&host, &session).await?;
            if session.status != Status::Paused {
                host.pause(session.session_id).await?;
            }
            client.report(&json!(host.get(session.session_id).await?), "Paused.")
        }
        SessionsCommand::Resume { session } => {
            let id = id_of(&session).await?;
            host.resume(id).await?;
            client.report(&json!(host.get(id).await?), "Ready.")
        }
        SessionsCommand::Export { session, format: ExportFormat::Markdown } if !client.as_json => {
            print(&transcript::markdown(&host.snapshot(id_of(&session).await?).await?))
        }
        SessionsCommand::Export { session, .. } => {
            let read = Read { start: Start::Beginning, follow: false, with_frames: true, may_join: false };
            Client { as_json: true, ..client }
                .tell(id_of(&session).await?, read, Fold::default(), |_| false)
                .await
                .map(drop)
        }
        SessionsCommand::Prune { older_than, dry_run } => client.prune(older_than, dry_run).await,
        SessionsCommand::Rm { session } => {
            let session = lookup::find(&host, &session).await?;
            host.destroy(session.session_id).await?;
            client.report(&json!({ "removed": session.session_id }), &format!("Removed {}.", session.name))
        }
    }?;
    Ok(ExitCode::SUCCESS)
}

impl Client<'_> {
    fn report(&self, json: &Value, words: &str) -> Result<()> {
        if self.as_json { print_json(json) } else { print(words) }
    }

    /// Prints events up to the last one, and returns that.
    async fn tell(
        &self,
        id: SessionId,
        read: Read,
        open: Fold,
        is_last: impl Fn(&Event) -> bool,
    ) -> Result<Option<Event>> {
        let (mut batches, mut running) = (self.host.events(id, read).await?, transcript::Running::after(open));
        while let Some(batch) = batches.try_next().await? {
            for event in batch {
                if self.as_json { print_json(&event) } else { output::write(&running.tell(&event)) }?;
                if is_last(&event) {
                    return Ok(Some(event));
                }
            }
        }
        Ok(None)
    }

    async fn send(&self, id: SessionId, text: String, wait: bool) -> Result<()> {
        let text =
            if text == "-" { std::io::read_to_string(std::io::stdin()).context("cannot read stdin")? } else { text };
        let input = Input { text, ..Input::default() };
        if !wait {
            let run = self.host.input(id, input).await?;
            return self
                .report(&json!({ "run_id": run }), "Sent. `crossdex sessions logs --follow` shows what happens.");
        }
        let before = self.host.snapshot(id).await?;
        let run = self.host.input(id, input).await?;
        let read = Read { start: Start::After(before.cursor), follow: true, with_frames: false, may_join: false };
        let last = self
            .tell(id, read, before.open, |event| event.body.ends_run() && event.run_id.as_ref() == Some(&run))
            .await?;
        match last.map(|event| event.body) {
            Some(Body::RunCompleted { interrupted: false, .. }) => Ok(()),
            _ => bail!("the turn did not finish"),
        }
    }

    async fn prune(&self, older_than: Duration, dry_run: bool) -> Result<()> {
        let before = Time(Time::now().0.saturating_sub(older_than.as_millis().try_into().unwrap_or(u64::MAX)));
        let is_old = |session: &Session| session.activity == Activity::Idle && session.recency() < before;
        let mut removed = Vec::new();
        for session in lookup::all(self.host, Query::default()).await?.into_iter().filter(is_old) {
            // It may have been taken up again since the list was made.
            if !is_old(&self.host.get(session.session_id).await?) {
                continue;
            }
            if !dry_run {
                self.host.destroy(session.session_id).await?;
            }
            removed.push(session);
        }
        let (ids, names): (Vec<_>, String) =
            removed.iter().map(|session| (session.session_id, format!("{}\n", session.name))).unzip();
        let verb = if dry_run { "Would remove" } else { "Removed" };
        self.report(
            &json!({ "removed": ids, "dry_run": dry_run }),
            &format!("{names}{verb} {} of the sessions.", ids.len()),
        )
    }

    async fn answer(&self, id: SessionId, wanted: Option<String>, rejects: bool) -> Result<()> {
        let mut waiting = self.host.snapshot(id).await?.open.approvals;
        waiting.retain(|pending| wanted.as_ref().is_none_or(|start| pending.hitl_id.starts_with(start.trim())));
        let pending = match &waiting[..] {
            [pending] => pending,
            [] => bail!("no such approval is waiting"),
            _ => bail!("{} approvals are waiting; give the id of one from `crossdex sessions show`", waiting.len()),
        };
        let (outcome, word) = if rejects { (Outcome::Reject, "Rejected") } else { (Outcome::Approve, "Approved") };
        self.host.answer(id, pending.hitl_id.clone(), Answer::from(outcome)).await?;
        let record = json!({ "hitl_id": pending.hitl_id, "approved": !rejects });
        self.report(&record, &format!("{word}: {}", show::question(&pending.payload)))
    }
}
