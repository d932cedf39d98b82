//! What a node does by itself on a shared store: it renews its leases, clears up after dead nodes,
//! and takes its mail.

use std::sync::Arc;
use std::time::Duration;

use crossdex_session::{Error, Result};
use crossdex_store::{LEASE, Signal};
use tokio::sync::{Notify, mpsc};
use tokio::time::{sleep, timeout};

use super::routing::CommandRouter;
use crate::lifecycle::Lifecycle;
use crate::sessions::node::Node;
use crate::sessions::supervisors::Supervisors;

const BEAT: Duration = Duration::from_secs(1);
/// Under half a lease, so that agents stand still before another node can take over.
const TIME_TO_RENEW: Duration = Duration::from_millis(LEASE.as_millis() as u64 * 3 / 8);
const TIDY_EVERY: Duration = Duration::from_secs(300);
const RETRY_AFTER: Duration = Duration::from_millis(250);

/// The work that a node does with nobody asking.
pub(crate) struct Housekeeper {
    pub node: Arc<Node>,
    pub supervisors: Arc<Supervisors>,
    pub lifecycle: Arc<Lifecycle>,
    pub router: Arc<CommandRouter>,
}

impl Housekeeper {
    /// Never ends.
    pub(crate) async fn keep_house(self, mut signals: mpsc::Receiver<Signal>) {
        let mail = Notify::new();
        let listening = async {
            while let Some(signal) = signals.recv().await {
                match signal {
                    Signal::Log { session, by } if by != self.node.member.id => {
                        self.node.feeds.nudge(session)
                    }
                    Signal::Mail { node } if node == self.node.member.id => mail.notify_one(),
                    Signal::Reply => self.router.replies.send_replace(()),
                    Signal::Log { .. } | Signal::Mail { .. } => {}
                }
            }
        };
        let taking_mail = async {
            let mut round = 0;
            loop {
                let _ = timeout(BEAT, mail.notified()).await;
                let Ok(letters) = self
                    .node
                    .store
                    .mail
                    .take_mail(&self.node.member.id, round)
                    .await
                else {
                    continue;
                };
                round += 1;
                for (letter, text) in letters {
                    tokio::spawn(self.router.clone().answer_mail(letter, text));
                }
            }
        };
        let sweeping = async {
            loop {
                sleep(BEAT).await;
                // A failure shows in the renewals.
                let _ = self.sweep().await;
            }
        };
        let tidying = async {
            loop {
                let _ = self.node.store.mail.discard_old_mail().await;
                let _ = self.lifecycle.delete_abandoned().await;
                sleep(TIDY_EVERY).await;
            }
        };
        tokio::join!(
            listening,
            taking_mail,
            sweeping,
            tidying,
            self.keep_renewing()
        );
    }

    async fn keep_renewing(&self) {
        loop {
            let late = |_| {
                Err(Error::Unavailable(
                    "the session database does not answer".to_owned(),
                ))
            };
            let renewed = timeout(TIME_TO_RENEW, self.renew())
                .await
                .unwrap_or_else(late);
            self.node.is_cut_off.send_if_modified(|was| {
                match &renewed {
                    Err(error) if !*was => {
                        tracing::error!(target: "host", "holding the agents still: {error}")
                    }
                    Ok(()) if *was => {
                        tracing::info!(target: "host", "the session database is back")
                    }
                    _ => {}
                }
                std::mem::replace(was, renewed.is_err()) != renewed.is_err()
            });
            sleep(if renewed.is_ok() { BEAT } else { RETRY_AFTER }).await;
        }
    }

    async fn renew(&self) -> Result<()> {
        if self.node.store.leases.renew(&self.node.member.id).await? {
            return Ok(());
        }
        tracing::warn!(target: "host", "this node was away for longer than its leases, so its agents are ended");
        for supervisor in self.supervisors.all() {
            supervisor.log.lost.cancel();
        }
        self.node.store.leases.join(self.node.member.clone()).await
    }

    async fn sweep(&self) -> Result<()> {
        // In case a wake-up was lost.
        self.node.feeds.nudge_all();
        for name in self.node.store.leases.expire(&self.node.member.id).await? {
            tracing::warn!(target: "host", "the node {name} is gone, and its leases have ended");
        }
        self.supervisors.close_orphans().await
    }
}
