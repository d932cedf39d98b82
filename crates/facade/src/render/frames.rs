//! Decides, for one client, whether a native frame can be used.

use crossdex_session::{Item, Session, SessionId, Source, Version};
use serde_json::{Value, json};

use super::items::{self, RebuiltItem};
use crate::RawFrames;

/// Codex's enums are closed: one value that a TUI does not know loses it the frame, or the whole
/// history.
const HOLD_ENUMS: [&str; 4] = [
    "item/started",
    "item/completed",
    "turn/completed",
    "thread/settings/updated",
];

/// Chooses between a native frame and a rebuilt one.
pub(crate) struct Frames {
    session: SessionId,
    policy: RawFrames,
    agent_is_newer: bool,
    withholds_next: bool,
}

impl Frames {
    /// Decides which of a session's frames a client of this version can use.
    pub fn new(session: &Session, policy: RawFrames, client_version: Option<Version>) -> Self {
        let agent_is_newer = client_version
            .zip(session.agent_version)
            .is_some_and(|(client, agent)| agent > client);
        let policy = if session.abilities.speaks_to_the_tui {
            policy
        } else {
            RawFrames::None
        };
        Self {
            session: session.session_id,
            policy,
            agent_is_newer,
            withholds_next: false,
        }
    }

    /// The frame with our ids in it. `can_rebuild`: a canonical form is there to fall back on.
    pub fn usable(
        &mut self,
        source: &Source,
        run: Option<&str>,
        can_rebuild: bool,
    ) -> Option<String> {
        source.frame.as_ref()?;
        self.withholds_next = !self.withholds_next;
        let is_withheld = self.policy == RawFrames::None
            || (self.policy == RawFrames::EveryOther && self.withholds_next);
        let is_risky = can_rebuild
            && self.agent_is_newer
            && source
                .method
                .as_deref()
                .is_some_and(|method| HOLD_ENUMS.contains(&method));
        if is_withheld || is_risky {
            return None;
        }
        source.frame_with_ids(self.session, run)
    }

    /// A finished item as a history shows it.
    pub fn in_history(&mut self, item: &Item) -> Value {
        let frame = self
            .usable(&item.source, Some(&item.run_id), true)
            .filter(|_| !items::hides_something(item))
            .and_then(|frame| serde_json::from_str::<Value>(&frame).ok());
        let native = frame
            .and_then(|mut frame| frame.pointer_mut("/params/item").map(Value::take))
            .filter(Value::is_object);
        let Some(mut native) = native else {
            return json!(RebuiltItem::of(&item.id, item.content.clone()));
        };
        // Codex sometimes only streams a command's output.
        if !item.content.text().is_empty()
            && let Some(output @ Value::Null) = native.get_mut("aggregatedOutput")
        {
            *output = item.content.text().into();
        }
        native
    }
}
