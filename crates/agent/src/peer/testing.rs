//! Feeds a listener frames with no process behind it, and writes down what it makes of them.

use std::path::Path;

use crossdex_session::rpc::Message;
use crossdex_session::{Body, Draft};
use serde_json::{Value, json};

use super::{Heard, Listener};
use crate::files::disclosure::Files;

pub fn files_in(folder: &Path) -> Files {
    Files {
        workspace: folder.to_owned(),
        ..Files::default()
    }
}

pub fn hear(listener: &mut impl Listener, frames: &Value, out: &mut Heard) {
    for frame in frames.as_array().unwrap() {
        let line = frame.to_string();
        let message = Message::parse(&line).ok();
        listener.hear(line, message, out);
    }
}

/// One line for each event and each frame that goes back. It leaves out ids that are drawn at
/// random, and the folder.
pub fn transcript(heard: &Heard, folder: &Path) -> String {
    let events = heard.drafts.iter().map(event_line);
    let frames = heard
        .frames
        .iter()
        .map(|frame| format!("to the agent: {frame}\n"));
    events
        .chain(frames)
        .collect::<String>()
        .replace(folder.to_str().unwrap(), "")
}

fn event_line(Draft { run_id, body, .. }: &Draft) -> String {
    let run = match run_id.as_deref() {
        None => "-",
        Some(id) if uuid::Uuid::parse_str(id).is_ok() => "new",
        Some(id) => id,
    };
    let said = match body {
        Body::TokenDelta { text, .. }
        | Body::TextCompleted { text, .. }
        | Body::UserMessage { text, .. } => text.clone(),
        Body::ToolStarted { input, .. } => input.to_string(),
        Body::ToolCompleted {
            ok,
            exit_code,
            summary,
            ..
        } => json!([ok, exit_code, summary]).to_string(),
        Body::ApprovalRequested { payload, .. } => payload
            .details
            .get("reason")
            .unwrap_or(&Value::Null)
            .to_string(),
        Body::RunCompleted { interrupted, .. } => format!("interrupted: {interrupted}"),
        Body::RunFailed { message, .. } | Body::Log { message, .. } => message.clone(),
        _ => String::new(),
    };
    format!("{run} {} {said}", json!(body)["type"].as_str().unwrap())
        .trim_end()
        .to_owned()
        + "\n"
}
