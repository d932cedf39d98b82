//! Gets a command to the node that holds the session's lease, or can take it.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use crossdex_session::{Command, Error, Reply, Result, SessionId, Unfinished};
use crossdex_store::{Delivery, Stored};
use serde::{Deserialize, Serialize};
use tokio::sync::watch;
use tokio::time::{Instant, sleep, timeout};
use tokio_util::sync::CancellationToken;

use super::seal::{self, NodeKey};
use crate::commands::carry_out;
use crate::lifecycle::Lifecycle;
use crate::sessions::node::{Node, detached};
use crate::sessions::supervisor::Supervisor;
use crate::workspace::reserve::release_reserve;

/// A node that drains keeps its leases for its grace period.
const LONGEST_HANDOVER: Duration = Duration::from_secs(60);
const TRY_AGAIN_AFTER: Duration = Duration::from_millis(100);
const LOOK_FOR_REPLY: Duration = Duration::from_millis(500);

/// What another node made of a command. It comes back by mail.
#[derive(Serialize, Deserialize)]
enum Handling {
    Done(Result<Reply>),
    /// The lease is elsewhere, or about to be.
    NotNow,
    /// That node does not see the session's files.
    NotHere,
}

/// How far one try to place a command has come.
enum Placement {
    /// This node holds the lease, and can carry the command out.
    Here(Arc<Supervisor>),
    Handled(Handling),
}

/// Takes commands from this node's clients and from other nodes, for as long as the host takes work.
pub(crate) struct CommandRouter {
    node: Arc<Node>,
    lifecycle: Arc<Lifecycle>,
    key: NodeKey,
    /// Changes when any node answers another.
    pub replies: watch::Sender<()>,
    pub stopped: CancellationToken,
}

impl CommandRouter {
    /// The router of the node that has this key.
    pub fn new(lifecycle: Arc<Lifecycle>, key: NodeKey) -> Arc<Self> {
        Arc::new(Self {
            node: lifecycle.node.clone(),
            lifecycle,
            key,
            replies: watch::Sender::default(),
            stopped: CancellationToken::new(),
        })
    }

    /// Says why the host takes no work just now, if it does not.
    pub fn check_ready(&self) -> Result<()> {
        if self.node.is_stopping.load(Ordering::Relaxed) {
            return Err(unavailable("the host is shutting down"));
        }
        if *self.node.is_cut_off.borrow() {
            return Err(unavailable(
                "the session database is unavailable; try again in a moment",
            ));
        }
        Ok(())
    }

    /// A turn that is being given time to finish can still be answered or cancelled.
    fn check_takes(&self, command: &Command) -> Result<()> {
        let is_connected = !*self.node.is_cut_off.borrow() && !self.stopped.is_cancelled();
        if is_connected && !command.needs_files() {
            return Ok(());
        }
        self.check_ready()
    }

    /// Has the command carried out, here or on another node. A client that leaves does not stop it.
    pub async fn deliver(self: &Arc<Self>, id: SessionId, command: Command) -> Result<Reply> {
        detached(self.clone().route(id, command)).await
    }

    async fn route(self: Arc<Self>, id: SessionId, mut command: Command) -> Result<Reply> {
        if matches!(command, Command::Delete(_)) {
            // On a full disk, even the lease needs the room.
            release_reserve(self.lifecycle.managed.state_folder());
        }
        let deadline = Instant::now() + LONGEST_HANDOVER;
        let mut is_cut_off = self.node.is_cut_off.subscribe();
        while Instant::now() < deadline {
            self.check_takes(&command)?;
            // A database that hangs shows first in the renewals.
            let stored = tokio::select! {
                stored = self.node.store.logs.load(id) => stored?,
                _ = is_cut_off.wait_for(|is| *is) => continue,
            };
            check_usable(&stored, &command)?;
            let mut placement = match &stored.holder {
                Some(holder) if *holder != self.node.member.id => {
                    Placement::Handled(self.forward(holder.clone(), id, &mut command).await?)
                }
                _ => self.try_here(&stored, command.needs_files()).await?,
            };
            if matches!(placement, Placement::Handled(Handling::NotHere)) {
                placement = self.try_homes(&stored, &mut command).await?;
            }
            match placement {
                Placement::Here(supervisor) => {
                    return carry_out(&self.lifecycle, supervisor, command).await;
                }
                Placement::Handled(Handling::Done(result)) => return result,
                Placement::Handled(_) => sleep(TRY_AGAIN_AFTER).await,
            }
        }
        Err(unavailable(
            "the session is moving between nodes; try again in a moment",
        ))
    }

    async fn try_here(&self, stored: &Stored, needs_files: bool) -> Result<Placement> {
        if needs_files && self.check_home(stored).is_err() {
            return Ok(Placement::Handled(Handling::NotHere));
        }
        let held = self
            .lifecycle
            .supervisors
            .hold(stored.session.session_id)
            .await?;
        Ok(held.map_or(Placement::Handled(Handling::NotNow), Placement::Here))
    }

    /// Asks the other nodes that have the session's state folder, the one that last ran it first.
    async fn try_homes(&self, stored: &Stored, command: &mut Command) -> Result<Placement> {
        let Err(needs) = self.check_home(stored) else {
            return Ok(Placement::Handled(Handling::NotNow));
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
                handling => return Ok(Placement::Handled(handling)),
            }
        }
        match command {
            // A session whose node is gone for good can still be deleted.
            Command::Delete(_) => self.try_here(stored, false).await,
            _ => Err(needs),
        }
    }

    /// Refuses unless this node sees the session's workspace and its agent's own files.
    pub fn check_home(&self, Stored { session, home, .. }: &Stored) -> Result<()> {
        let member = &self.node.member;
        let is_its_own = session.node.as_ref() == Some(&member.name);
        if !self.node.store.is_shared()
            || (*home == member.home && (is_its_own || session.workspace.is_dir()))
        {
            return Ok(());
        }
        let node = match &session.node {
            Some(name) => format!("the node {name}"),
            None => "the host that made it".to_owned(),
        };
        Err(Error::Unavailable(format!(
            "this session needs {node}, or one that shares its state folder and sees {}",
            session.workspace.display()
        )))
    }

    /// Mails the command to a node, and waits for as long as that node's leases last.
    async fn forward(
        &self,
        node: String,
        id: SessionId,
        command: &mut Command,
    ) -> Result<Handling> {
        if let Command::Input(input) = command {
            input
                .key
                .get_or_insert_with(|| uuid::Uuid::new_v4().to_string());
        }
        let mut replies = self.replies.subscribe();
        let plain = serde_json::to_string(&(id, &command))
            .map_err(|error| Error::Invalid(error.to_string()))?;
        let sealed = seal::seal(&node, &plain).ok_or_else(other_version)?;
        let mail = &self.node.store.mail;
        let letter = mail.post(node, sealed).await?;
        loop {
            let _ = timeout(LOOK_FOR_REPLY, replies.changed()).await;
            match mail.delivery(letter.clone()).await {
                Ok(Delivery::Replied(reply)) => {
                    return serde_json::from_str(&reply).map_err(|_| other_version());
                }
                Ok(Delivery::Lost) if !command.may_repeat() => {
                    return Err(unavailable(
                        "the session's node went away before it answered",
                    ));
                }
                Ok(Delivery::Returned | Delivery::Lost) => return Ok(Handling::NotNow),
                // It has been sent, so a refusal now could be untrue.
                Ok(Delivery::Waiting) | Err(_) => {}
            }
        }
    }

    /// Carries out another node's command, and mails the reply. It never passes a command on.
    pub async fn answer_mail(self: Arc<Self>, letter: String, sealed: String) {
        let handling = self
            .handle(&sealed)
            .await
            .unwrap_or_else(|error| Handling::Done(Err(error)));
        let reply = serde_json::to_string(&handling).unwrap_or_default();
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

    async fn handle(&self, sealed: &str) -> Result<Handling> {
        let plain = self.key.open(sealed).ok_or_else(other_version)?;
        let (id, command): (SessionId, Command) =
            serde_json::from_slice(&plain).map_err(|_| other_version())?;
        if self.check_takes(&command).is_err() {
            return Ok(Handling::NotNow);
        }
        let stored = self.node.store.logs.load(id).await?;
        check_usable(&stored, &command)?;
        Ok(match self.try_here(&stored, command.needs_files()).await? {
            Placement::Here(supervisor) => {
                Handling::Done(carry_out(&self.lifecycle, supervisor, command).await)
            }
            Placement::Handled(handling) => handling,
        })
    }
}

/// A session that is damaged, or is still being made, can only be deleted.
fn check_usable(Stored { session, .. }: &Stored, command: &Command) -> Result<()> {
    match (&session.damage, &session.unfinished) {
        _ if matches!(command, Command::Delete(_)) => Ok(()),
        (Some(damage), _) => Err(Error::Conflict(damage.clone())),
        (_, Some(Unfinished::Making)) => Err(Error::Conflict(
            "this fork is not finished; fork its parent again".to_owned(),
        )),
        _ => Ok(()),
    }
}

fn unavailable(reason: &str) -> Error {
    Error::Unavailable(reason.to_owned())
}

fn other_version() -> Error {
    unavailable("the session's node runs another version of crossdex")
}
