//! What the gateway tells the host of a session's run.

use std::sync::atomic::Ordering;

use crossdex_session::{Body, Level, SessionId, Trouble};

use super::Host;

/// Something that the gateway has seen of a run, and that the session's user should know.
pub enum RunNote {
    /// A request to the model failed, for this cause. The agent will try again, or end its turn.
    FailedRequest(String),
    /// A request was changed, as these words say.
    ChangedRequest(String),
    /// A patch did not apply. `place` is the same in each try of one request.
    FailedPatch { place: usize, complaint: String },
}

impl Host {
    /// Adds a note to the session's run, if that is under way on this node.
    pub async fn note(&self, id: SessionId, note: RunNote) {
        let Some(supervisor) = self.supervisors.of(id) else {
            return;
        };
        let body = match note {
            RunNote::FailedRequest(cause) => Body::retrying(Level::DEBUG, cause),
            RunNote::ChangedRequest(words) => Body::Notice {
                text: format!("crossdex changed a request to the model: {words}."),
            },
            RunNote::FailedPatch { place, complaint } => {
                if supervisor.last_failed_patch.swap(place, Ordering::Relaxed) == place {
                    return;
                }
                let cause = complaint
                    .split_once(": ")
                    .map_or(&*complaint, |(_, cause)| cause);
                Body::Notice {
                    text: format!("A patch did not apply: {cause}"),
                }
            }
        };
        supervisor.note_in_run(body).await;
    }

    /// Notes how the gateway saw the latest step of the session's turn end. It may be called on any thread.
    pub fn note_step(&self, id: SessionId, trouble: Option<Trouble>) {
        if let Some(supervisor) = self.supervisors.of(id) {
            let is_news = |known: &mut Option<Trouble>| {
                if *known != Some(Trouble::HostStops) {
                    *known = trouble;
                }
            };
            supervisor.log.trouble.send_modify(is_news);
        }
    }
}
