//! A thread that began outside any session. Codex forks it, and then says what its turns were.

use crossdex_session::lenient::{member, read};
use crossdex_session::{Body, Draft, Error, Result, codex, failure_code, lenient_structs};
use serde_json::{Value, json};

use super::Codex;
use super::memory::CodexMemory;
use super::outgoing::ThreadRequest;

lenient_structs! {
    struct PastTurn {
        id: String,
        status: String,
        error: codex::Complaint,
        items: Vec<Value>,
    }
}

/// The notes with which a session forks this thread when its agent first starts.
pub fn state_for_import(thread: &str, sources: Vec<String>) -> Value {
    // A thread with no turn is not opened, and its real ones are not known yet.
    let turns = vec![(thread.to_owned(), thread.to_owned())];
    json!(CodexMemory {
        thread: Some(thread.to_owned()),
        turns,
        unopened_sources: sources,
        ..CodexMemory::default()
    })
}

pub(super) async fn recall(codex: &Codex) -> Result<Vec<Vec<Draft>>> {
    let is_lost = codex.state().listener.memory.is_lost;
    let turns: Vec<PastTurn> = if is_lost {
        Vec::new()
    } else {
        codex.all_pages(ThreadRequest::page_of_turns).await?
    };
    if turns.is_empty() {
        return Err(Error::Invalid(
            "Codex finds no turn in that thread, or lacks the one that it was forked from"
                .to_owned(),
        ));
    }
    let memory = {
        let memory = &mut codex.state().listener.memory;
        memory.unopened_sources.clear();
        memory.turns = turns
            .iter()
            .map(|turn| (turn.id.clone(), turn.id.clone()))
            .collect();
        json!(memory)
    };
    codex.log.update(|tip| tip.set_agent_state(memory)).await?;
    Ok(turns.into_iter().map(events_of).collect())
}

fn events_of(turn: PastTurn) -> Vec<Draft> {
    let mut bodies = Vec::new();
    for item in &turn.items {
        let is_a_message = read::<codex::CodexItem>(item).r#type.as_deref() == Some("userMessage");
        let params = json!({ "item": item });
        if !is_a_message {
            bodies.extend(codex::progress("item/started", &params));
        }
        bodies.extend(codex::progress("item/completed", &params));
    }
    let prompt = bodies.iter().find_map(|body| match body {
        Body::UserMessage { text, .. } => Some(text.clone()),
        _ => None,
    });
    bodies.insert(
        0,
        Body::RunStarted {
            prompt: prompt.unwrap_or_default(),
            input_key: None,
        },
    );
    bodies.push(match turn.status.as_str() {
        "failed" => Body::RunFailed {
            code: failure_code::MODEL,
            message: turn.error.message.unwrap_or_default(),
        },
        status => Body::run_completed(status != "completed"),
    });
    bodies
        .into_iter()
        .map(|body| Draft::new(Some(&turn.id), body))
        .collect()
}
