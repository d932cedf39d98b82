//! Carries out a command on the node that holds the session's lease.

use std::sync::Arc;

use crossdex_agent::requests::{self, Relayable};
use crossdex_agent::{RELAYED_TO_ACP, abilities_of, compaction_prompt};
use crossdex_session::{
    Activity, Body, CheckpointCommand, Command, Draft, Error, Frame, Happening, Input, Reply,
    Result, Session, Tip, Undone, Update, names, rpc,
};
use serde_json::{Map, Value};

use crate::lifecycle::{Lifecycle, check_is_a_check};
use crate::sessions::supervisor::Supervisor;

const LONGEST_TITLE: usize = 200;

pub(crate) async fn carry_out(
    lifecycle: &Arc<Lifecycle>,
    supervisor: Arc<Supervisor>,
    command: Command,
) -> Result<Reply> {
    if !command.needs_files() || matches!(command, Command::Delete(_)) {
        return Box::pin(dispatch(lifecycle, supervisor, command)).await;
    }
    let Some(finished) = supervisor.finish_undoing().await? else {
        return Box::pin(dispatch(lifecycle, supervisor, command)).await;
    };
    if matches!(command, Command::Undo(_)) {
        // Its user is trying again, and wants no second undo.
        let undone = Undone {
            warnings: vec![finished],
            ..Undone::default()
        };
        return Ok(undone.into());
    }
    let mut reply = Box::pin(dispatch(lifecycle, supervisor.clone(), command)).await?;
    match reply.warnings() {
        Some(warnings) => warnings.insert(0, finished),
        None => {
            supervisor
                .note_in_run(Body::Notice {
                    text: format!("crossdex: {finished}."),
                })
                .await
        }
    }
    Ok(reply)
}

async fn dispatch(
    lifecycle: &Arc<Lifecycle>,
    supervisor: Arc<Supervisor>,
    command: Command,
) -> Result<Reply> {
    Ok(match command {
        Command::Update(asked) => Box::new(update(lifecycle, &supervisor, asked).await?).into(),
        Command::Pause => supervisor.pause().await?.into(),
        Command::Start => start(supervisor).await?.into(),
        Command::Delete(removal) => lifecycle.remove(&supervisor, removal).await?.into(),
        Command::Fork(spec) => Box::new(Box::pin(lifecycle.fork(&supervisor, *spec)).await?).into(),
        Command::Input(input) => {
            input.check.as_deref().map(check_is_a_check).transpose()?;
            supervisor.take_input(input).await?.into()
        }
        Command::Look => Box::new(
            lifecycle
                .node
                .view(lifecycle.look_if_at_rest(&supervisor).await?)
                .await?,
        )
        .into(),
        Command::Cancel { run } => supervisor.cancel(run).await?.into(),
        Command::Interrupt { run } => supervisor.interrupt(run).await?.into(),
        Command::RollBack { before_run } => supervisor.roll_back(before_run).await?.into(),
        Command::Answer { approval, answer } => supervisor.answer(approval, answer).await?.into(),
        Command::Relay(request) => relay(lifecycle, supervisor, &request).await?.into(),
        Command::Diff(scope) => Box::new(lifecycle.diff(&supervisor, scope).await?).into(),
        Command::Undo(undo) => Box::pin(lifecycle.undo(&supervisor, undo)).await?.into(),
        Command::Push(push) => lifecycle.push(&supervisor, push).await?.into(),
        Command::Merge(merge) => Box::pin(lifecycle.merge(supervisor, merge)).await?.into(),
        Command::Checkpoint(command) => {
            Box::pin(on_checkpoints(lifecycle, &supervisor, command)).await?
        }
        Command::Goal(change) => {
            lifecycle.change_goal(&supervisor, change).await?;
            Box::new(lifecycle.node.view(supervisor.session().await?).await?).into()
        }
        Command::Queue(command) => Box::pin(supervisor.on_queue(*command)).await?.into(),
        Command::Check { command } => Box::pin(lifecycle.check(&supervisor, command))
            .await?
            .into(),
    })
}

async fn on_checkpoints(
    lifecycle: &Lifecycle,
    supervisor: &Arc<Supervisor>,
    command: CheckpointCommand,
) -> Result<Reply> {
    Ok(match command {
        CheckpointCommand::List(page) => supervisor.checkpoints(page).await?.into(),
        CheckpointCommand::Show(id) => supervisor.checkpoint(&id).await?.into(),
        CheckpointCommand::Make(asked) => supervisor.make_checkpoint(asked).await?.into(),
        CheckpointCommand::Delete(id) => supervisor.delete_checkpoint(id).await?.into(),
        CheckpointCommand::RollBack(id) => {
            let warnings = supervisor.roll_back_to(&id).await?;
            let session = lifecycle.node.view(supervisor.session().await?).await?;
            Box::new(Session {
                warnings,
                ..session
            })
            .into()
        }
    })
}

/// Starts the agent, or queues a job again that ended before its task began.
async fn start(supervisor: Arc<Supervisor>) -> Result<()> {
    let session = supervisor.session().await?;
    if session.has_not_begun() {
        return supervisor.step(Happening::Requeued).await.map(drop);
    }
    supervisor.start().await
}

async fn update(lifecycle: &Lifecycle, supervisor: &Supervisor, asked: Update) -> Result<Session> {
    let title = asked.title.as_deref().map(str::trim);
    let is_unfit = |title: &str| !(1..=LONGEST_TITLE).contains(&title.chars().count());
    if asked == Update::default() || title.is_some_and(is_unfit) {
        return Err(Error::Invalid(format!(
            "give `archived`, `limits`, or a `title` of 1 to {LONGEST_TITLE} characters"
        )));
    }
    let logs = &lifecycle.node.store.logs;
    let name = match title {
        // The store refuses one that is taken.
        Some(title) if asked.renames => names::check(title).map(|()| Some(title))?,
        Some(title) if names::check(title).is_ok() && !logs.has_name(title.to_owned()).await? => {
            Some(title)
        }
        _ => None,
    };
    if !asked.limits.is_empty() {
        supervisor.set_limits(asked.limits).await?;
    }
    if title.is_some() || asked.archived.is_some() {
        let change = |tip: &mut Tip| {
            if let Some(name) = name {
                name.clone_into(&mut tip.session.name);
            }
            tip.session.archived = asked.archived.unwrap_or(tip.session.archived);
            let updated = Body::Updated {
                title: title.map(str::to_owned),
                settings: None,
            };
            tip.push(Draft::new(None, updated));
        };
        supervisor.log.update(change).await?;
    }
    lifecycle.node.view(supervisor.session().await?).await
}

/// `None` for a request that neither the agent nor the host answers.
async fn relay(
    lifecycle: &Arc<Lifecycle>,
    supervisor: Arc<Supervisor>,
    request: &Frame,
) -> Result<Option<Frame>> {
    let Some(Relayable { id, method, params }) = requests::relayable(request, supervisor.log.id)?
    else {
        return Ok(None);
    };
    let abilities = abilities_of(&supervisor.session().await?);
    let reply = if abilities.speaks_to_the_tui || method == RELAYED_TO_ACP {
        Some(supervisor.relay(method, params).await?)
    } else {
        answer_for_the_agent(lifecycle, supervisor, &method, params).await?
    };
    Ok(reply.map(|reply| rpc::response(&id, &reply).into()))
}

/// Answers those of the TUI's requests that the host can do for an agent of another protocol.
async fn answer_for_the_agent(
    lifecycle: &Arc<Lifecycle>,
    supervisor: Arc<Supervisor>,
    method: &str,
    params: Value,
) -> Result<Option<rpc::Reply>> {
    let stored = lifecycle.node.store.logs.load(supervisor.log.id).await?;
    match method {
        "command/exec" => {
            return Ok(Some(
                lifecycle
                    .executor
                    .exec_for_tui(&stored.session, params)
                    .await,
            ));
        }
        "thread/backgroundTerminals/clean" => supervisor.end_commands(None).await?,
        "thread/compact/start" => {
            let Some(text) = compaction_prompt(&stored.agent_state) else {
                return Ok(None);
            };
            if stored.session.activity != Activity::Idle {
                return Err(Error::Conflict(
                    "a run is under way; wait for it before compacting".to_owned(),
                ));
            }
            let input = Input {
                text,
                ..Input::default()
            };
            supervisor.take_input(input).await?;
        }
        _ => return Ok(None),
    }
    Ok(Some(Ok(Map::new().into())))
}
