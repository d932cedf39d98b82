//! One client's WebSocket. Each request runs as a task of its own, so a slow one holds up no other.

use std::sync::Arc;
use std::time::Duration;

use axum::extract::ws::{CloseFrame, Message as Frame, WebSocket, close_code};
use crossdex_session::rpc::{self, Message};
use futures_util::stream::SplitSink;
use futures_util::{SinkExt, StreamExt};
use serde_json::Value;
use tokio::sync::mpsc;
use tokio::task::JoinSet;

use crate::connection::Connection;
use crate::{Facade, LARGEST_FRAME, approvals, dispatch};

/// When these are full, only this client's reading of the log waits.
const WAITING_FRAMES: usize = 256;
const MOST_OPEN_REQUESTS: usize = 256;

const LAST_REPLIES: Duration = Duration::from_secs(10);

pub(crate) async fn serve(socket: WebSocket, facade: Facade) {
    let (mut sink, mut frames) = socket.split();
    let (out, to_send) = mpsc::channel(WAITING_FRAMES);
    let connection = Connection::new(facade, out);
    let mut tasks = JoinSet::new();
    let reading = async {
        while let Some(frame) = frames.next().await {
            let message = match frame? {
                Frame::Text(text) => Message::parse(&text),
                Frame::Binary(_) => {
                    Err(rpc::Error::new(rpc::INVALID_REQUEST, "frames must be text"))
                }
                Frame::Ping(_) | Frame::Pong(_) | Frame::Close(_) => continue,
            };
            take(&connection, &mut tasks, message).await;
        }
        Ok::<_, axum::Error>(())
    };
    let broken = tokio::select! {
        outcome = reading => outcome.err(),
        _ = write(&mut sink, to_send) => None,
    };
    connection.close().await;
    if let Some(error) = broken {
        let (code, reason) = match error.to_string() {
            cause if cause.contains("too long") => (
                close_code::SIZE,
                format!("a frame is over the limit of {} MiB", LARGEST_FRAME >> 20),
            ),
            cause => (close_code::PROTOCOL, format!("{cause:.30}")),
        };
        let _ = tokio::time::timeout(
            Duration::from_secs(1),
            sink.send(Frame::Close(Some(CloseFrame {
                code,
                reason: reason.into(),
            }))),
        )
        .await;
    }
}

/// Serves a client on another transport. It ends when `incoming` does.
pub async fn serve_frames(
    facade: Facade,
    mut incoming: mpsc::Receiver<String>,
    out: mpsc::Sender<String>,
) {
    let connection = Connection::new(facade, out);
    let mut tasks = JoinSet::new();
    while let Some(frame) = incoming.recv().await {
        take(&connection, &mut tasks, Message::parse(&frame)).await;
    }
    // A script may close its end once it has written its requests.
    let _ = tokio::time::timeout(LAST_REPLIES, async {
        while tasks.join_next().await.is_some() {}
    })
    .await;
    connection.close().await;
}

async fn take(
    connection: &Arc<Connection>,
    tasks: &mut JoinSet<()>,
    message: Result<Message, rpc::Error>,
) {
    while tasks.try_join_next().is_some() {}
    match message {
        Ok(Message::Request { id, .. }) if tasks.len() >= MOST_OPEN_REQUESTS => {
            connection
                .reply(
                    &id,
                    &Err(rpc::Error::new(
                        rpc::INTERNAL_ERROR,
                        "too many requests are open",
                    )),
                )
                .await;
        }
        Ok(Message::Request { id, method, params }) => {
            drop(tasks.spawn(dispatch::handle(connection.clone(), id, method, params)))
        }
        // Apart from the connection: an answer counts even if its client leaves at once.
        Ok(Message::Response { id, reply }) => drop(tokio::spawn(approvals::answer(
            connection.clone(),
            id,
            reply,
        ))),
        Ok(Message::Notification { .. }) => {}
        Err(error) => connection.reply(&Value::Null, &Err(error)).await,
    }
}

async fn write(
    sink: &mut SplitSink<WebSocket, Frame>,
    mut to_send: mpsc::Receiver<String>,
) -> Result<(), axum::Error> {
    let mut ready = Vec::new();
    while to_send.recv_many(&mut ready, WAITING_FRAMES).await > 0 {
        for frame in ready.drain(..) {
            sink.feed(Frame::Text(frame.into())).await?;
        }
        sink.flush().await?;
    }
    Ok(())
}
