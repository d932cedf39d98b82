//! The queue of input. The record has the ids, and each message is a file among the session's records.

use std::sync::Arc;

use crossdex_agent::requests::turn_from;
use crossdex_session::{
    Body, Draft, Error, Input, Level, QueueCommand, Queued, QueuedInput, Result, SessionRecord, Tip,
};
use crossdex_work::Work;

use super::Supervisor;

const MOST_QUEUED: usize = 100;
const LARGEST_MESSAGE: usize = 16 << 20;

fn file_of(id: &str) -> String {
    format!("queued-{id}")
}

fn check_has(session: &SessionRecord, id: &str) -> Result<()> {
    if !session.queued.iter().any(|queued| queued == id) {
        return Err(Error::NotFound(format!(
            "no queued message has the id {id:.80}"
        )));
    }
    Ok(())
}

impl Supervisor {
    /// Reads or changes the queue.
    pub async fn on_queue(self: &Arc<Self>, command: QueueCommand) -> Result<Queued> {
        let _next = match command {
            QueueCommand::Start { .. } => Some(self.call_off_deeds().await),
            _ => None,
        };
        let _alone = self.queue.lock().await;
        let session = self.session().await?;
        let mut ids = session.queued.clone();
        let mut reply = Queued::default();
        match command {
            QueueCommand::List {} => {
                for id in ids {
                    reply.queued.push(self.queued(&session, id).await?);
                }
            }
            QueueCommand::Add { input } => {
                reply.queued.push(self.add_queued(&session, input).await?)
            }
            QueueCommand::Update { id, mut input } => {
                check_has(&session, &id)?;
                input.key = self.queued(&session, id.clone()).await?.input.key;
                reply
                    .queued
                    .push(self.store_queued(&session, id, input).await?);
                self.change_queue(|_| {}).await?;
            }
            QueueCommand::Delete { id } => {
                check_has(&session, &id)?;
                reply.queued.push(QueuedInput {
                    id: id.clone(),
                    input: Input::default(),
                });
                self.drop_queued(&session, id).await?;
            }
            QueueCommand::Reorder { ids: order } => {
                let mut sorted = order.clone();
                sorted.sort();
                ids.sort();
                if sorted != ids {
                    return Err(Error::Invalid(
                        "a new order must name each queued message once".to_owned(),
                    ));
                }
                self.change_queue(|session| session.queued = order).await?;
            }
            QueueCommand::Start { id } => {
                let id = id.or(ids.into_iter().next());
                let id = id.ok_or_else(|| Error::Conflict("no message is queued".to_owned()))?;
                check_has(&session, &id)?;
                reply.run_id = Some(self.send_queued(&session, id).await?);
            }
        }
        Ok(reply)
    }

    async fn change_queue(&self, change: impl FnOnce(&mut SessionRecord)) -> Result<()> {
        let change = |tip: &mut Tip| {
            change(&mut tip.session);
            tip.session.is_queue_held &= !tip.session.queued.is_empty();
            tip.push(Draft::new(None, Body::new_queue()));
        };
        self.log.update(change).await?;
        self.log.node.jobs_changed.notify_one();
        Ok(())
    }

    async fn queued(&self, session: &SessionRecord, id: String) -> Result<QueuedInput> {
        let file = file_of(&id);
        let input = self
            .log
            .node
            .on_work(session, move |work| work.read_json(&file))
            .await?;
        Ok(QueuedInput { id, input })
    }

    async fn add_queued(&self, session: &SessionRecord, mut input: Input) -> Result<QueuedInput> {
        session.check_lifetime()?;
        for id in session.queued.iter().filter(|_| input.key.is_some()) {
            let earlier = self.queued(session, id.clone()).await?;
            if earlier.input.key == input.key {
                return Ok(earlier);
            }
        }
        if session.queued.len() >= MOST_QUEUED {
            return Err(Error::Conflict(format!(
                "{MOST_QUEUED} messages are queued already"
            )));
        }
        let id = uuid::Uuid::new_v4().to_string();
        // With a key it begins one turn, even if a kill has it sent twice.
        input.key.get_or_insert(id.clone());
        let stored = self.store_queued(session, id.clone(), input).await?;
        let add = |session: &mut SessionRecord| {
            session.queued.push(id);
            session.is_queue_held = session.has_not_begun() && !session.is_under_way();
        };
        self.change_queue(add).await.map(|()| stored)
    }

    async fn store_queued(
        &self,
        session: &SessionRecord,
        id: String,
        mut input: Input,
    ) -> Result<QueuedInput> {
        let mask = self.log.node.mask_for(self.log.id);
        let store = move |work: &Work| {
            input.text = mask.without_secrets(input.text);
            input.frame = input
                .frame
                .map(|frame| mask.without_secrets(frame.0.to_string()).into());
            if turn_from(&input)?.to_string().len() > LARGEST_MESSAGE {
                return Err(Error::Invalid(format!(
                    "a queued message may be at most {} MiB",
                    LARGEST_MESSAGE >> 20
                )));
            }
            work.write_json(&file_of(&id), &input)?;
            Ok(QueuedInput { id, input })
        };
        self.log.node.on_work(session, store).await
    }

    async fn drop_queued(&self, session: &SessionRecord, id: String) -> Result<()> {
        self.change_queue(|session| session.queued.retain(|other| *other != id))
            .await?;
        let _ = tokio::fs::remove_file(self.log.node.work_of(session).folder().join(file_of(&id)))
            .await;
        Ok(())
    }

    async fn send_queued(self: &Arc<Self>, session: &SessionRecord, id: String) -> Result<String> {
        if session.has_not_begun() {
            return Err(Error::Conflict(format!(
                "{} has not begun its task",
                session.name
            )));
        }
        let mut input = self.queued(session, id.clone()).await?.input;
        input.needs_its_own_turn = true;
        let run = self.clone().input(input).await?;
        self.drop_queued(session, id).await.map(|()| run)
    }

    /// Begins the turn of the next queued message. If that is refused, the queue is held, and the log says why.
    pub async fn send_next_queued(self: &Arc<Self>) -> Result<()> {
        let _alone = self.queue.lock().await;
        let session = self.session().await?;
        let Some(id) = session.next_queued() else {
            return Ok(());
        };
        let Err(refusal) = self.send_queued(&session, id.to_owned()).await else {
            return Ok(());
        };
        let hold = |tip: &mut Tip| {
            if tip.fold.run.is_none() {
                tip.session.is_queue_held = true;
                let words = format!(
                    "A queued message was not sent, and waits for the next turn's end: {refusal}"
                );
                tip.push(Draft::new(None, Body::log(Level::WARNING, words)));
            }
        };
        self.log.update(hold).await
    }
}
