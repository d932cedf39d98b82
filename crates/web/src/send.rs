//! The message box.

use axum::Json;
use axum::extract::Path;
use crossdex_session::{Input, SessionId, Update};

use crate::form::{Form, Posted, done, stay};
use crate::items::is_picture;
use crate::manage::{set_model, set_name};
use crate::state::{Asker, Hosted, invalid};

/// Other agents have slash commands of their own, which are messages. These are never theirs.
const OF_THE_HOST: [&str; 5] = ["archive", "delete", "fork", "new", "resume"];

/// Its word and the rest. A path is none.
fn command_in(text: &str) -> Option<(String, &str)> {
    let text = text.strip_prefix('/')?;
    let (word, rest) = text.split_once(char::is_whitespace).unwrap_or((text, ""));
    let is_a_word = !word.is_empty()
        && word
            .chars()
            .all(|letter| letter.is_ascii_alphabetic() || letter == '-');
    is_a_word.then(|| (word.to_lowercase(), rest.trim()))
}

pub(crate) async fn send(
    host: Hosted,
    caller: Asker,
    Path(id): Path<SessionId>,
    Json(form): Json<Form>,
) -> Posted {
    let sessions = caller.0.view_of(host.sessions.clone());
    let text = form.all("text").concat();
    if let Some((word, rest)) = command_in(&text) {
        match word.as_str() {
            "rename" | "model" if rest.is_empty() => {
                return Err(invalid(format!("Type /{word} NAME, or open Manage.")).into());
            }
            "rename" => return done(set_name(&*sessions, id, rest).await?),
            "model" => return done(set_model(&*sessions, id, rest).await?),
            word if OF_THE_HOST.contains(&word)
                || sessions.get(id).await?.abilities.speaks_to_the_tui =>
            {
                return Err(invalid(format!("The page has no /{word:.40}; see Manage. To send it as a message, begin with a space.")).into());
            }
            _ => {}
        }
    }
    let images: Vec<_> = form.all("image").into_iter().map(str::to_owned).collect();
    if !images.iter().all(|url| is_picture(url)) {
        return Err(invalid("An image must be a PNG, JPEG, GIF or WebP file.").into());
    }
    sessions
        .input(
            id,
            Input {
                text,
                images,
                key: Some(form.key.to_string()),
                ..Input::default()
            },
        )
        .await?;
    if sessions.get(id).await?.archived {
        sessions
            .update(
                id,
                Update {
                    archived: Some(false),
                    ..Update::default()
                },
            )
            .await?;
    }
    stay()
}

pub(crate) async fn interrupt(host: Hosted, Path(id): Path<SessionId>) -> Posted {
    host.sessions.cancel(id, None).await?;
    stay()
}
