//! Telling an agent's user what its request went without.

use crossdex_translate::{Client, Loss, LossKind, Plan, Reply, Request};

use super::asker::ClientKind;
use super::trip::Trip;
use crate::routing::Route;

/// Where the losses of one request are told.
pub(super) struct Telling {
    place: Place,
    /// A loss is told again once the thread has another image or file.
    attachments: usize,
    /// It is a step in the work of an agent, and no side request such as for a title.
    pub is_a_step: bool,
    /// Its client shows by itself that a reply was cut or stopped.
    pub is_codex: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum Place {
    /// In Codex's transcript, and a grave one as a message.
    Transcript,
    /// The same, but never as a message, since a program reads that.
    BesideTheAnswer,
    /// Through the gateway's witness, if it has one for this caller.
    Witness,
    Nowhere,
}

impl Telling {
    pub fn of(request: &Request<'_>, kind: ClientKind) -> Self {
        let place = match (request.client, kind) {
            (Client::Program, _) | (_, ClientKind::Probe) => Place::Nowhere,
            (Client::Codex, _) if request.wants_prose() => Place::Transcript,
            (Client::Codex, _) if !request.is_compaction() => Place::BesideTheAnswer,
            _ => Place::Witness,
        };
        Self {
            place,
            attachments: request.attachment_count(),
            is_a_step: match request.client {
                Client::Program => false,
                Client::Agent => request.wants_prose(),
                Client::Codex => request.wants_prose() || request.is_compaction(),
            },
            is_codex: request.client == Client::Codex,
        }
    }

    pub fn is_in_the_transcript(&self) -> bool {
        self.place == Place::Transcript
    }

    pub fn tell(
        &self,
        losses: Vec<Loss>,
        route: &Route,
        trip: &Trip,
        reply: &mut Reply,
        plan: &Plan,
    ) {
        if self.place == Place::Nowhere {
            return;
        }
        let thread = trip.thread.as_deref().unwrap_or_default();
        for mut loss in losses {
            let count = if loss.kind == LossKind::Attachment {
                self.attachments
            } else {
                0
            };
            let key = format!("{thread} {} {count} {}", route.id, loss.words);
            if !route.backend.is_news(key) {
                continue;
            }
            if self.place != Place::Transcript {
                loss.kind = LossKind::Lesser;
            }
            match (self.place, trip.gateway.witness_of(&trip.asker.origin)) {
                (Place::Witness, Some(witness)) => {
                    witness.tell_of_loss(&trip.asker.origin, &loss.words)
                }
                (Place::Witness, None) => {}
                _ => reply.note_loss(&loss, plan),
            }
        }
    }
}
