//! Whatever the facade cannot answer goes to the agent, methods newer than us included.

use crossdex_session::codex::Reference;
use crossdex_session::lenient::{member, read};
use crossdex_session::rpc::{self, Message, Reply};
use crossdex_session::{SessionId, lenient_structs};
use serde_json::Value;

use crate::connection::{Connection, Handled, Outcome, refusal};
use crate::params::Addressee;
use crate::results::Empty;
use crate::turns::{failed_turn, no_turn_to_steer};

/// What a user types in the TUI for these methods.
const COMMANDS: [(&str, &str); 3] = [
    ("thread/compact/start", "/compact"),
    ("review/start", "/review"),
    ("thread/shellCommand", "!commands"),
];
const STARTS_A_TURN: [&str; 4] = [
    "turn/start",
    "thread/compact/start",
    "review/start",
    "thread/shellCommand",
];

lenient_structs! {
    /// The members of a result that may name a new thread.
    struct NewThread {
        thread: Reference,
        review_thread_id: Option<String>,
    }
}

pub(crate) async fn relay(
    connection: &Connection,
    session: SessionId,
    method: &str,
    params: Value,
) -> Reply {
    let response = connection
        .sessions
        .relay(session, rpc::request(1, method, &params).into())
        .await
        .map_err(refusal)?;
    let Some(response) = response else {
        let agent = connection
            .sessions
            .get(session)
            .await
            .map_or("this session's agent".to_owned(), |session| {
                session.record.agent
            });
        let wanted = COMMANDS
            .iter()
            .find(|(known, _)| *known == method)
            .map_or(method, |(_, command)| command);
        return Err(rpc::Error::new(
            rpc::METHOD_NOT_FOUND,
            format!("{agent} does not offer {wanted:.80}"),
        ));
    };
    let Ok(Message::Response { reply, .. }) = Message::parse(&response.0) else {
        return Err(rpc::Error::new(
            rpc::INTERNAL_ERROR,
            "the agent's reply cannot be read",
        ));
    };
    let result = reply?;
    // Title and side threads live inside the agent, and never become sessions.
    let named: NewThread = read(&result);
    if let Some(thread) = named.thread.id.or(named.review_thread_id)
        && thread.parse() != Ok(session)
    {
        connection.following().inner_threads.insert(thread, session);
    }
    Ok(result)
}

pub(crate) async fn relay_in_thread(
    connection: &Connection,
    session: SessionId,
    method: &str,
    params: Value,
) -> Outcome {
    let thread = read::<Addressee>(&params).thread_id.unwrap_or_default();
    match relay(connection, session, method, params).await {
        Ok(result) => Ok(Handled::Reply(result)),
        Err(error) if STARTS_A_TURN.contains(&method) => Ok(failed_turn(&thread, &error.message)),
        // An error to these ends the TUI.
        Err(_) if method == "turn/interrupt" || method == "thread/backgroundTerminals/clean" => {
            Ok(Handled::reply(Empty {}))
        }
        // The TUI then sends the message as a new turn. Most other errors would end it.
        Err(error)
            if method == "turn/steer"
                && error.data.is_null()
                && !error.message.starts_with("expected active turn id") =>
        {
            Err(no_turn_to_steer())
        }
        Err(error) => Err(error),
    }
}
