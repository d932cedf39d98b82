//! Each command as a request to the host's API, and its answer as a reply.

use crossdex_session::{
    Cancelled, Check, Checkpoint, CheckpointCommand, CheckpointDeleted, CheckpointPage, Command,
    Diff, Frame, Merged, NewSession, Pushed, Queued, Removed, Reply, Result, Session, SessionId,
    Undone,
};
use reqwest::{Method, RequestBuilder};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::link::Repeat::{Freely, Never};
use crate::link::{Link, Repeat};

#[derive(Serialize)]
struct Cancel {
    run_id: Option<String>,
    keep_commands: bool,
}

#[derive(Serialize)]
struct RollBack {
    before_run_id: String,
}

#[derive(Serialize)]
struct Relay {
    source_raw: Frame,
}

#[derive(Serialize)]
struct RunCheck {
    command: Option<String>,
}

pub(crate) async fn send(link: &Link, id: SessionId, command: Command) -> Result<Reply> {
    let get = |route| link.on_session(Method::GET, id, &[route]);
    let post = |route| link.on_session(Method::POST, id, &[route]);
    match command {
        Command::Update(update) => {
            let request = link.on_session(Method::PATCH, id, &[]).json(&update);
            reply::<Box<Session>>(link, request, Freely, "/session").await
        }
        Command::Pause => done(link, post("pause"), Never).await,
        Command::Start => done(link, post("start"), Freely).await,
        Command::Delete(removal) => {
            reply::<Removed>(link, post("remove").json(&removal), Never, "").await
        }
        Command::Fork(spec) => Ok(Box::new(create(link, &spec).await?).into()),
        Command::Input(mut input) => {
            let key = input
                .key
                .take()
                .unwrap_or_else(|| uuid::Uuid::new_v4().to_string());
            let request = post("input").json(&input).header("idempotency-key", key);
            reply::<String>(link, request, Freely, "/run_id").await
        }
        Command::Cancel { run } => cancel(link, post("cancel"), run, false).await,
        Command::Interrupt { run } => cancel(link, post("cancel"), run, true).await,
        Command::RollBack { before_run } => {
            let body = RollBack {
                before_run_id: before_run,
            };
            done(link, post("roll-back").json(&body), Never).await
        }
        Command::Answer { approval, answer } => {
            let request = link.on_session(Method::POST, id, &["hitl", &approval]);
            done(link, request.json(&answer), Freely).await
        }
        Command::Relay(source_raw) => {
            let request = post("request").json(&Relay { source_raw });
            reply::<Option<Frame>>(link, request, Never, "/source_raw").await
        }
        Command::Diff(scope) => {
            reply::<Box<Diff>>(link, get("diff").query(&scope), Freely, "").await
        }
        Command::Undo(undo) => reply::<Undone>(link, post("undo").json(&undo), Never, "").await,
        Command::Push(push) => reply::<Pushed>(link, post("push").json(&push), Never, "").await,
        Command::Merge(merge) => reply::<Merged>(link, post("merge").json(&merge), Never, "").await,
        Command::Look => reply::<Box<Session>>(link, post("look"), Freely, "/session").await,
        Command::Checkpoint(command) => on_checkpoints(link, id, command).await,
        Command::Goal(change) => {
            reply::<Box<Session>>(link, post("goal").json(&change), Freely, "/session").await
        }
        Command::Queue(command) => {
            reply::<Queued>(link, post("queue").json(&command), Never, "").await
        }
        Command::Check { command } => {
            reply::<Check>(link, post("check").json(&RunCheck { command }), Never, "").await
        }
    }
}

async fn on_checkpoints(link: &Link, id: SessionId, command: CheckpointCommand) -> Result<Reply> {
    let request =
        |method, path: &[&str]| link.on_session(method, id, &[&["checkpoints"], path].concat());
    match command {
        CheckpointCommand::List(page) => {
            reply::<CheckpointPage>(link, request(Method::GET, &[]).query(&page), Freely, "").await
        }
        CheckpointCommand::Show(one) => {
            reply::<Checkpoint>(link, request(Method::GET, &[&one]), Freely, "/checkpoint").await
        }
        CheckpointCommand::Make(asked) => {
            reply::<Checkpoint>(
                link,
                request(Method::POST, &[]).json(&asked),
                Never,
                "/checkpoint",
            )
            .await
        }
        CheckpointCommand::Delete(one) => {
            reply::<CheckpointDeleted>(link, request(Method::DELETE, &[&one]), Freely, "").await
        }
        CheckpointCommand::RollBack(one) => {
            reply::<Box<Session>>(
                link,
                request(Method::POST, &[&one, "rollback"]),
                Never,
                "/session",
            )
            .await
        }
    }
}

pub(crate) async fn create(link: &Link, spec: &NewSession) -> Result<Session> {
    let request = link.request(Method::POST, &["sessions"]).json(spec);
    link.fetch(request, Never, "/session").await
}

/// A second copy that names no run could hit the next one.
async fn cancel(
    link: &Link,
    request: RequestBuilder,
    run: Option<String>,
    keep_commands: bool,
) -> Result<Reply> {
    let run_id = run.filter(|run| !run.is_empty());
    let repeat = if run_id.is_some() { Freely } else { Never };
    let body = Cancel {
        run_id,
        keep_commands,
    };
    reply::<Cancelled>(link, request.json(&body), repeat, "").await
}

async fn done(link: &Link, request: RequestBuilder, repeat: Repeat) -> Result<Reply> {
    link.send(request, repeat).await?;
    Ok(Reply::Done(()))
}

/// `pointer` is where the reply stands in the answer's JSON.
async fn reply<T: DeserializeOwned + Into<Reply>>(
    link: &Link,
    request: RequestBuilder,
    repeat: Repeat,
    pointer: &str,
) -> Result<Reply> {
    link.fetch::<T>(request, repeat, pointer)
        .await
        .map(Into::into)
}
