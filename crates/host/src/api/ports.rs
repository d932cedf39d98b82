//! Port forwarding: a WebSocket that carries one TCP connection into a sealed session's own network.

use std::io::ErrorKind;
use std::sync::atomic::{AtomicBool, Ordering};

use axum::extract::ws::rejection::WebSocketUpgradeRejection;
use axum::extract::ws::{CloseFrame, Message, WebSocket, WebSocketUpgrade, close_code};
use axum::extract::{Path, State};
use axum::http::StatusCode;
use axum::response::Response;
use crossdex_server::Refusal;
use crossdex_session::{Error, SessionId};
use futures_util::{SinkExt, StreamExt};
use tokio::io::AsyncWriteExt;
use tokio::net::TcpStream;
use tokio_util::io::ReaderStream;

use super::requests::{Hosted, Outcome, session_id};
use crate::host::Host;

const FIRST_PORT: u16 = 1024;
const LARGEST_FRAME: usize = 16 << 20;

pub(super) async fn forward(
    State(host): Hosted,
    Path((id, port)): Path<(String, String)>,
    upgrade: Result<WebSocketUpgrade, WebSocketUpgradeRejection>,
) -> Outcome<Response> {
    let id = session_id(&id)?;
    let Ok(port @ FIRST_PORT..) = port.parse() else {
        return Err(Refusal(
            StatusCode::FORBIDDEN,
            format!("the port must be from {FIRST_PORT} to 65535"),
        ));
    };
    let upgrade =
        upgrade.map_err(|_| Error::Invalid("this route takes only a WebSocket".to_owned()))?;
    let socket = dial(&host, id, port).await?;
    let upgrade = upgrade
        .max_frame_size(LARGEST_FRAME)
        .max_message_size(LARGEST_FRAME);
    Ok(upgrade.on_upgrade(|client| join(client, socket)))
}

/// The agent and each command have a seal of their own, so each is tried.
async fn dial(host: &Host, id: SessionId, port: u16) -> Outcome<TcpStream> {
    let stored = host.store().logs.load(id).await?;
    let name = &stored.session.name;
    if !stored.session.is_sealed() {
        return Err(Refusal(
            StatusCode::FORBIDDEN,
            format!(
                "{name} is not sealed, so it has no network of its own, and its ports are those of the host's machine"
            ),
        ));
    }
    let mut entrances = host.executor.entrances_of(id);
    if let Some(supervisor) = host.supervisors.of(id) {
        entrances.extend(supervisor.entrance().await);
    }
    let mut trouble = String::new();
    for entrance in entrances {
        match entrance.dial(port).await {
            Ok(Some(socket)) => return Ok(socket),
            Ok(None) => {}
            Err(error) => trouble = format!(" ({error:#})"),
        }
    }
    if let Some(node) = stored
        .session
        .node
        .filter(|node| *node != host.node.member.name)
    {
        trouble = format!(" on this node; its agent last ran on {node}");
    }
    Err(Refusal(
        StatusCode::BAD_GATEWAY,
        format!("nothing of {name} listens on the port {port}{trouble}"),
    ))
}

/// An empty frame says that the client has no more to send. The closing code says whether the server's answer is whole.
async fn join(client: WebSocket, socket: TcpStream) {
    let _ = socket.set_nodelay(true);
    let (mut to_client, mut from_client) = client.split();
    let (from_server, mut to_server) = socket.into_split();
    // The system reports a reset once, to a write or to a read.
    let is_reset = AtomicBool::new(false);
    let inwards = async {
        while let Some(Ok(message)) = from_client.next().await {
            // What the server has sent is still passed on after it has stopped reading.
            let sent = match message {
                Message::Binary(bytes) if bytes.is_empty() => to_server.shutdown().await,
                Message::Binary(bytes) => to_server.write_all(&bytes).await,
                _ => Ok(()),
            };
            if sent.is_err_and(|error| error.kind() == ErrorKind::ConnectionReset) {
                is_reset.store(true, Ordering::Relaxed);
            }
        }
    };
    let outwards = async {
        let mut pieces = ReaderStream::with_capacity(from_server, 64 << 10);
        let (code, reason) = loop {
            match pieces.next().await {
                Some(Ok(piece)) => {
                    if to_client.send(Message::Binary(piece)).await.is_err() {
                        return;
                    }
                }
                None if !is_reset.load(Ordering::Relaxed) => {
                    break (close_code::NORMAL, "the server closed the connection");
                }
                _ => break (close_code::ERROR, "the server broke the connection"),
            }
        };
        let reason = reason.into();
        let _ = to_client
            .send(Message::Close(Some(CloseFrame { code, reason })))
            .await;
        // A connection that is dropped with unread bytes is reset, and the client would lose the last ones.
        tokio::time::sleep(std::time::Duration::from_secs(10)).await;
    };
    tokio::select! {
        () = inwards => {}
        () = outwards => {}
    }
}
