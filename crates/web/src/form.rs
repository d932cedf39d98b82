//! What the script posts for any form, and what it is told to do next.

use axum::Json;
use crossdex_session::{Input, SessionId, without_hints};
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use crate::state::Reply;

/// Room for a message's images, in base64.
pub(crate) const LARGEST: usize = 32 << 20;

#[derive(Deserialize)]
pub(crate) struct Form {
    /// The same when the user tries again with nothing changed, so that it happens once.
    pub key: Uuid,
    fields: Vec<(String, String)>,
}

impl Form {
    /// Those that are not blank, as they were typed.
    pub fn all(&self, name: &str) -> Vec<&str> {
        let named = self
            .fields
            .iter()
            .filter(|(field, value)| field == name && !value.trim().is_empty());
        named.map(|(_, value)| value.as_str()).collect()
    }

    /// A field's value, unless it is blank.
    pub fn get(&self, name: &str) -> Option<&str> {
        self.all(name).first().map(|value| value.trim())
    }

    /// A field's value, even if it is blank, unless it is the default that was filled in.
    pub fn changed(&self, name: &str) -> Option<&str> {
        let typed = self.get(name);
        (typed != self.get(&format!("default:{name}"))).then_some(typed.unwrap_or_default())
    }

    /// Whether the field has a value.
    pub fn has(&self, name: &str) -> bool {
        self.get(name).is_some()
    }

    /// A message for the agent, which takes effect once however often this form is posted.
    pub fn message(&self, text: String) -> Input {
        Input {
            text,
            key: Some(self.key.to_string()),
            ..Input::default()
        }
    }

    /// For the sessions that this form makes.
    pub fn id(&self, number: u8) -> SessionId {
        let mut bytes = self.key.into_bytes();
        bytes[0] ^= number;
        uuid::Builder::from_random_bytes(bytes).into_uuid()
    }
}

#[derive(Default, Serialize)]
pub(crate) struct Next {
    /// The view to show. The empty one is the same view, loaded again.
    go: Option<String>,
    notes: Vec<String>,
}

pub(crate) type Posted = Reply<Json<Next>>;

pub(crate) fn stay() -> Posted {
    Ok(Json(Next::default()))
}

pub(crate) fn go(view: impl Into<String>, notes: Vec<String>) -> Posted {
    Ok(Json(Next {
        go: Some(view.into()),
        notes: notes.iter().map(|note| without_hints(note)).collect(),
    }))
}

/// Leaves the view as it is.
pub(crate) fn say(note: impl AsRef<str>) -> Posted {
    Ok(Json(Next {
        go: None,
        notes: note.as_ref().lines().map(without_hints).collect(),
    }))
}

pub(crate) fn done(note: impl Into<String>) -> Posted {
    go("", vec![note.into()])
}
