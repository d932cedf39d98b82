//! Which code answers each of a client's requests.

use std::sync::Arc;

use crossdex_session::lenient::read;
use crossdex_session::{SessionId, rpc};
use serde_json::Value;
use tokio::sync::watch;

use crate::connection::{Connection, Handled, Outcome, refusal};
use crate::params::Addressee;
use crate::results::{Empty, Unsubscription};
use crate::{
    bootstrap, goals, history, listing, queue, relay, render, stand_ins, subscription, threads,
    turns,
};

/// Counts one request as unanswered for as long as it lives.
struct Unanswered<'c>(&'c watch::Sender<usize>);

impl Drop for Unanswered<'_> {
    fn drop(&mut self) {
        self.0.send_modify(|count| *count -= 1);
    }
}

pub(crate) async fn handle(connection: Arc<Connection>, id: Value, method: String, params: Value) {
    let only_reads = ["/list", "/read", "/get"]
        .iter()
        .any(|verb| method.ends_with(verb));
    let causes_events = !only_reads
        && ["thread/", "turn/", "review/"]
            .iter()
            .any(|subject| method.starts_with(subject));
    let _unanswered = causes_events.then(|| {
        connection.unanswered.send_modify(|count| *count += 1);
        Unanswered(&connection.unanswered)
    });
    match dispatch(&connection, &method, params).await {
        Ok(Handled::Reply(result)) => connection.reply(&id, &Ok(result)).await,
        Ok(Handled::Attach(result, snapshot, warnings)) => {
            subscription::unsubscribe(&connection, snapshot.session.session_id);
            connection.reply(&id, &Ok(result)).await;
            let session = snapshot.session.session_id;
            subscription::subscribe(&connection, *snapshot);
            for warning in warnings {
                connection.send(render::warning(session, &warning)).await;
            }
        }
        Ok(Handled::Notify(result, notifications)) => {
            connection.reply(&id, &Ok(result)).await;
            for notification in notifications {
                connection.send(notification).await;
            }
        }
        Err(error) => connection.reply(&id, &Err(error)).await,
    }
}

async fn dispatch(connection: &Arc<Connection>, method: &str, params: Value) -> Outcome {
    if !params.is_object() && !params.is_null() {
        return Err(rpc::Error::new(
            rpc::INVALID_PARAMS,
            "params must be an object",
        ));
    }
    let Addressee {
        thread_id,
        ephemeral,
    } = read(&params);
    let Some(thread) = &thread_id else {
        return match method {
            // The TUI's are for titles and asides, and live inside the session's agent.
            "thread/start" if !ephemeral || !connection.client().is_tui => {
                threads::start_thread(connection, &params, ephemeral).await
            }
            "thread/list" => listing::list_threads(connection, read(&params)).await,
            _ => bootstrap::about_the_server(connection, method, params).await,
        };
    };
    let holder = connection.following().inner_threads.get(thread).copied();
    if let Some(session) = holder {
        return relay::relay_in_thread(connection, session, method, params).await;
    }
    let id: SessionId = thread
        .parse()
        .ok()
        .filter(|id| connection.pin.as_ref().is_none_or(|pin| pin.session == *id))
        .ok_or_else(|| {
            rpc::Error::new(
                rpc::INVALID_REQUEST,
                format!("there is no session {thread:.80}"),
            )
        })?;
    if ["turn/start", "thread/settings/update"].contains(&method) {
        threads::check_choices(connection, id, &params).await?;
    }
    let lacks_it = async || {
        let session = connection.sessions.get(id).await;
        session.is_ok_and(|session| !session.abilities.speaks_to_the_tui)
    };
    match method {
        "thread/resume" => threads::resume(connection, id, &params).await,
        "thread/fork" if !ephemeral => threads::fork(connection, id, &params).await,
        "thread/read" => history::read(connection, id, params).await,
        "thread/turns/list" => history::list_turns(connection, id, read(&params)).await,
        "thread/items/list" => history::list_items(connection, id, read(&params)).await,
        "thread/revert" => history::go_back(connection, id, read(&params)).await,
        "thread/name/set" => threads::rename(connection, id, read(&params)).await,
        "thread/archive" | "thread/unarchive" => {
            threads::archive(connection, id, method == "thread/archive").await
        }
        "thread/delete" => {
            connection.sessions.destroy(id).await.map_err(refusal)?;
            Ok(Handled::reply(Empty {}))
        }
        "thread/unsubscribe" => Ok(Handled::reply(
            match subscription::unsubscribe(connection, id) {
                true => Unsubscription::Unsubscribed,
                false => Unsubscription::NotSubscribed,
            },
        )),
        "thread/goal/get" | "thread/goal/set" | "thread/goal/clear" => {
            goals::handle(connection, id, method, params).await
        }
        _ if method.starts_with("thread/queue/") => {
            queue::handle(connection, id, method, params).await
        }
        "turn/start" => turns::start_turn(connection, id, params).await,
        "turn/steer" if lacks_it().await => turns::steer(connection, id, params).await,
        "review/start" if lacks_it().await => stand_ins::review(connection, id, &params).await,
        "thread/shellCommand" if lacks_it().await => {
            Ok(stand_ins::shell_command(connection, id, &params))
        }
        "mcpServerStatus/list" if lacks_it().await => Ok(stand_ins::mcp_servers(id)),
        "turn/interrupt" => turns::interrupt(connection, id, read(&params)).await,
        _ => relay::relay_in_thread(connection, id, method, params).await,
    }
}
