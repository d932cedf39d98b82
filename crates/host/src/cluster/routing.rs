//! Gets a command to the node that holds the session's lease, or can take it.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use crossdex_session::{Error, Result, SessionId, Unfinished};
use crossdex_store::{Delivery, Stored};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio::sync::watch;
use tokio::time::{Instant, sleep, timeout};
use tokio_util::sync::CancellationToken;

use super::command::SessionCommand;
use super::dispatch;
use super::seal::{self, Opener};
use crate::lifecycle::Lifecycle;
use crate::sessions::node::Node;
use crate::sessions::supervisors::Supervisors;

/// A node that drains keeps its leases for its grace period.
const LONGEST_HANDOVER: Duration = Duration::from_secs(60);
const TRY_AGAIN_AFTER: Duration = Duration::from_millis(100);
const LOOK_FOR_REPLY: Duration = Duration::from_millis(500);

/// What one node made of a command.
#[derive(Serialize, Deserialize)]
enum Handling {
    Done(Result<Value>),
    /// The lease is elsewhere, or about to be.
    NotNow,
    /// This node does not see the session's files.
    NotHere,
}

/// A session that is damaged, or a fork that has no thread of its own yet, can only be deleted.
fn check_usable(Stored { session, .. }: &Stored, command: &SessionCommand) -> Result<()> {
    match (&session.damage, &session.unfinished) {
        _ if command.deletes() => Ok(()),
        (Some(damage), _) => Err(Error::Conflict(damage.clone())),
        (_, Some(Unfinished::Fork)) => Err(Error::Conflict(
            "this fork is not finished; fork its parent again".to_owned(),
        )),
        _ => Ok(()),
    }
}

fn other_version() -> Error {
    Error::Unavailable("the session's node runs another version of crossdex".to_owned())
}

/// Takes commands from this node's clients and from other nodes, for as long as the host takes
/// work.
pub(crate) struct Courier {
    node: Arc<Node>,
    supervisors: Arc<Supervisors>,
    lifecycle: Arc<Lifecycle>,
    opener: Opener,
    /// Changes when any node answers another.
    pub replies: watch::Sender<()>,
    /// New work is refused, while turns under way may finish.
    pub is_stopping: AtomicBool,
    pub stopped: CancellationToken,
}

impl Courier {
    pub fn new(lifecycle: Arc<Lifecycle>, opener: Opener) -> Arc<Self> {
        Arc::new(Self {
            node: lifecycle.node.clone(),
            supervisors: lifecycle.supervisors.clone(),
            lifecycle,
            opener,
            replies: watch::Sender::default(),
            is_stopping: false.into(),
            stopped: CancellationToken::new(),
        })
    }

    /// A turn that is being given time to finish can still be answered or cancelled.
    fn check_takes(&self, command: &SessionCommand) -> Result<()> {
        let may_wind_down = !command.needs_home()
            && !*self.node.is_cut_off.borrow()
            && !self.stopped.is_cancelled();
        if may_wind_down {
            Ok(())
        } else {
            self.check_ready()
        }
    }

    /// Why the host takes no work just now, if it does not.
    pub fn check_ready(&self) -> Result<()> {
        let obstacles = [
            (
                self.is_stopping.load(Ordering::Relaxed),
                "the host is shutting down",
            ),
            (
                *self.node.is_cut_off.borrow(),
                "the session database is unavailable; try again in a moment",
            ),
        ];
        obstacles
            .iter()
            .find(|(is_there, _)| *is_there)
            .map_or(Ok(()), |(_, why)| {
                Err(Error::Unavailable((*why).to_owned()))
            })
    }

    /// In a task of its own, so that a client that leaves cannot stop a change halfway.
    pub(crate) async fn deliver<T: DeserializeOwned>(
        self: &Arc<Self>,
        id: SessionId,
        command: SessionCommand,
    ) -> Result<T> {
        let failed = |error: &dyn std::error::Error| Error::Unavailable(error.to_string());
        let routed = tokio::spawn(self.clone().route(id, command));
        serde_json::from_value(routed.await.map_err(|error| failed(&error))??)
            .map_err(|error| failed(&error))
    }

    async fn route(self: Arc<Self>, id: SessionId, mut command: SessionCommand) -> Result<Value> {
        let (deadline, mut is_cut_off) = (
            Instant::now() + LONGEST_HANDOVER,
            self.node.is_cut_off.subscribe(),
        );
        while Instant::now() < deadline {
            self.check_takes(&command)?;

            // A database that hangs shows first in the renewals.
            let stored = tokio::select! {
                stored = self.node.store.logs.load(id) => stored?,
                _ = is_cut_off.wait_for(|is| *is) => continue,
            };
            check_usable(&stored, &command)?;
            let mut outcome = match stored
                .holder
                .clone()
                .filter(|holder| *holder != self.node.member.id)
            {
                Some(holder) => self.forward(holder, id, &mut command).await?,
                None => {
                    self.try_here(&stored, &command, command.needs_home())
                        .await?
                }
            };
            if matches!(outcome, Handling::NotHere) {
                outcome = self.try_homes(&stored, &mut command).await?;
            }
            if let Handling::Done(result) = outcome {
                return result;
            }
            sleep(TRY_AGAIN_AFTER).await;
        }
        Err(Error::Unavailable(
            "the session is moving between nodes; try again in a moment".to_owned(),
        ))
    }

    async fn try_here(
        &self,
        stored: &Stored,
        command: &SessionCommand,
        needs_home: bool,
    ) -> Result<Handling> {
        if needs_home && self.check_home(stored).is_err() {
            return Ok(Handling::NotHere);
        }
        let Some(supervisor) = self.supervisors.hold(stored.session.session_id).await? else {
            return Ok(Handling::NotNow);
        };
        Ok(Handling::Done(
            dispatch::carry_out(&self.lifecycle, supervisor, command.clone()).await,
        ))
    }

    /// Asks the other nodes that have the session's state folder, the one that last ran it first.
    async fn try_homes(&self, stored: &Stored, command: &mut SessionCommand) -> Result<Handling> {
        let Err(needs) = self.check_home(stored) else {
            return Ok(Handling::NotNow);
        };
        let mut members = self.node.store.leases.members().await?;
        members.retain(|member| member.home == stored.home && member.id != self.node.member.id);
        members.sort_by_key(|member| Some(&member.name) != stored.session.node.as_ref());
        for member in members {
            match self
                .forward(member.id, stored.session.session_id, command)
                .await?
            {
                Handling::NotHere => {}
                outcome => return Ok(outcome),
            }
        }
        // A session whose node is gone for good can still be deleted.
        if command.deletes() {
            self.try_here(stored, command, false).await
        } else {
            Err(needs)
        }
    }

    /// Whether this node sees the session's workspace and its agent's own record.
    pub(crate) fn check_home(&self, Stored { session, home, .. }: &Stored) -> Result<()> {
        let is_its_own = session.node.as_ref() == Some(&self.node.member.name);
        if !self.node.store.is_shared()
            || (*home == self.node.member.home && (is_its_own || session.workspace.is_dir()))
        {
            return Ok(());
        }
        let node = session
            .node
            .as_deref()
            .map_or("the host that made it".to_owned(), |name| {
                format!("the node {name}")
            });
        Err(Error::Unavailable(format!(
            "this session needs {node}, or one that shares its state folder and sees {}",
            session.workspace.display()
        )))
    }

    /// Waits for as long as that node's leases last.
    async fn forward(
        &self,
        node: String,
        id: SessionId,
        command: &mut SessionCommand,
    ) -> Result<Handling> {
        if let SessionCommand::Input { key, .. } = command {
            key.get_or_insert_with(|| uuid::Uuid::new_v4().to_string());
        }
        let mut replies = self.replies.subscribe();
        let plain = json!((id, &command)).to_string();
        let text = match seal::seal(&node, &plain) {
            Some(sealed) => sealed,
            None if command.may_hold_a_secret() => return Err(other_version()),
            None => plain,
        };
        let letter = self.node.store.mail.post(node, text).await?;
        let unknown =
            || Error::Unavailable("the session's node went away before it answered".to_owned());
        loop {
            let _ = timeout(LOOK_FOR_REPLY, replies.changed()).await;
            match self.node.store.mail.delivery(letter.clone()).await {
                Ok(Delivery::Replied(reply)) => {
                    return serde_json::from_str(&reply).map_err(|_| unknown());
                }
                Ok(Delivery::Lost) if !command.may_repeat() => return Err(unknown()),
                Ok(Delivery::Returned | Delivery::Lost) => return Ok(Handling::NotNow),
                // It has been sent, so a refusal now could be untrue.
                Ok(Delivery::Waiting) | Err(_) => {}
            }
        }
    }

    /// Carries out another node's command, and never passes it on.
    pub(crate) async fn answer_mail(self: Arc<Self>, letter: String, text: String) {
        let outcome = async {
            // A node of an earlier release seals nothing.
            let plain = self.opener.open(&text).unwrap_or_else(|| text.into_bytes());
            let (id, command): (SessionId, SessionCommand) =
                serde_json::from_slice(&plain).map_err(|_| other_version())?;
            if self.check_takes(&command).is_err() {
                return Ok(Handling::NotNow);
            }
            let stored = self.node.store.logs.load(id).await?;
            check_usable(&stored, &command)?;
            self.try_here(&stored, &command, command.needs_home()).await
        };
        let reply = json!(
            outcome
                .await
                .unwrap_or_else(|error| Handling::Done(Err(error)))
        )
        .to_string();
        while self
            .node
            .store
            .mail
            .reply(letter.clone(), reply.clone())
            .await
            .is_err()
        {
            sleep(LOOK_FOR_REPLY).await;
        }
    }
}
