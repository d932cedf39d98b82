//! Codex's app-server protocol over any [`Sessions`].
//!
//! A native frame is forwarded with only its thread and turn ids rewritten. An event that has no
//! usable frame is rebuilt from its canonical form, event by event.

mod approvals;
mod bootstrap;
mod choices;
mod connection;
mod dispatch;
mod goals;
mod history;
mod listing;
mod one_session;
mod overview;
mod params;
mod queue;
mod relay;
mod render;
mod results;
mod socket;
mod stand_ins;
mod subscription;
mod threads;
mod turns;

use std::str::FromStr;
use std::sync::Arc;

use axum::extract::{State, WebSocketUpgrade};
use axum::routing::get;
use axum::{Extension, Router};
use crossdex_session::{Caller, Sessions};

pub use crate::one_session::OneSession;
pub use crate::socket::serve_frames;

const LARGEST_FRAME: usize = 64 << 20;

/// Which native frames to use. Withholding them shows what the canonical path makes of a session.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum RawFrames {
    #[default]
    All,
    EveryOther,
    None,
}

/// From what to withhold.
impl FromStr for RawFrames {
    type Err = &'static str;

    fn from_str(withheld: &str) -> Result<Self, Self::Err> {
        match withheld.to_lowercase().as_str() {
            "none" => Ok(Self::All),
            "alternate" => Ok(Self::EveryOther),
            "all" => Ok(Self::None),
            _ => Err("the values are none, alternate and all"),
        }
    }
}

/// What all clients of one port share.
#[derive(Clone)]
pub struct Facade {
    pub sessions: Arc<dyn Sessions>,
    pub raw_frames: RawFrames,
    pub pin: Option<Arc<OneSession>>,
}

/// A WebSocket at `/`. Who may open it is the caller's to check.
pub fn router(facade: Facade) -> Router {
    let upgrade = async |State(mut facade): State<Facade>,
                         caller: Option<Extension<Caller>>,
                         upgrade: WebSocketUpgrade| {
        if let Some(Extension(caller)) = caller {
            facade.sessions = caller.view_of(facade.sessions);
        }
        upgrade
            .max_frame_size(LARGEST_FRAME)
            .max_message_size(LARGEST_FRAME)
            .on_upgrade(move |socket| socket::serve(socket, facade))
    };
    Router::new().route("/", get(upgrade)).with_state(facade)
}
