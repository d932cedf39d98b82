//! `sessions forward`: a port of this machine's loopback that leads into a sealed session's network.

use std::net::Ipv4Addr;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use crossdex_remote::{Link, Repeat};
use crossdex_session::{Session, SessionId};
use crossdex_setup::tell;
use futures_util::{SinkExt, StreamExt, TryStreamExt};
use reqwest::Method;
use rustix::net::sockopt::set_socket_linger;
use serde_json::json;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio_tungstenite::WebSocketStream;
use tokio_tungstenite::tungstenite::Message;
use tokio_tungstenite::tungstenite::handshake::client::generate_key;
use tokio_tungstenite::tungstenite::protocol::Role;
use tokio_tungstenite::tungstenite::protocol::frame::coding::CloseCode;

use super::Invocation;
use crate::cli::ForwardArguments;
use crate::output;

/// The longest that the host runs a command.
const MOST_SECONDS: u64 = 3600;

impl Invocation<'_> {
    pub(super) async fn forward(
        &self,
        session: Session,
        asked: ForwardArguments,
    ) -> Result<ExitCode> {
        let ForwardArguments {
            port,
            local,
            command,
            ..
        } = asked;
        let name = &session.name;
        ensure!(
            session.is_sealed() || self.host.crossdex().is_none(),
            "{name} is not sealed, so its ports are those of the host's machine"
        );
        let own = local.unwrap_or(port);
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, own)).await;
        let listener = listener.with_context(|| {
            format!("cannot listen on the port {own}; choose another with --local")
        })?;
        output::print(&format!(
            "http://{} leads to the port {port} of {name}. Ctrl-C ends that.",
            listener.local_addr()?
        ))?;
        let link = self.host.link();
        let id = session.session_id;
        let serving = async {
            loop {
                let (socket, _) = listener.accept().await?;
                let link = link.clone();
                tokio::spawn(async move {
                    if let Err(error) = carry(&link, id, port, socket).await {
                        tell(&format!("{error:#}"));
                    }
                });
            }
        };
        tokio::select! {
            ended = serving => ended,
            ended = run(link, id, &command), if !command.is_empty() => ended,
            _ = tokio::signal::ctrl_c() => Ok(ExitCode::SUCCESS),
        }
    }
}

/// Runs a command in the session's seal, for as long as this one lasts.
async fn run(link: &Link, id: SessionId, command: &[String]) -> Result<ExitCode> {
    let request = link
        .on_session(Method::POST, id, &["sandbox", "exec"])
        .query(&[("stream", 1)]);
    let request = request.json(&json!({ "argv": command, "timeout_seconds": MOST_SECONDS }));
    let mut events = crossdex_remote::feed::messages(link.send(request, Repeat::Never).await?);
    while let Ok(Some(event)) = events.try_next().await {
        match (
            event["text"].as_str(),
            event["exit_code"].as_u64(),
            event["message"].as_str(),
        ) {
            (Some(text), ..) => output::write(&anstream::adapter::strip_str(text).to_string())?,
            (_, Some(code), _) => return Ok(u8::try_from(code).unwrap_or(1).into()),
            (.., Some(message)) => bail!("{message}"),
            _ => {}
        }
    }
    bail!("the host went away, and the command with it")
}

/// Carries one connection. An empty frame tells the host that no more will come.
async fn carry(link: &Link, id: SessionId, port: u16, mut socket: TcpStream) -> Result<()> {
    let request = link
        .on_session(Method::GET, id, &["port-forward", &port.to_string()])
        .header("connection", "upgrade")
        .header("upgrade", "websocket")
        .header("sec-websocket-version", "13")
        .header("sec-websocket-key", generate_key());
    let upgraded = link.send(request, Repeat::Never).await?.upgrade().await?;
    let (mut to_host, mut from_host) =
        WebSocketStream::from_raw_socket(upgraded, Role::Client, None)
            .await
            .split();
    socket.set_nodelay(true)?;
    // However this ends, a kill too, the client gets a reset unless its answer is whole.
    set_socket_linger(&socket, Some(Duration::ZERO))?;
    let (mut from_client, mut to_client) = socket.split();
    let inwards = async {
        let mut piece = vec![0; 64 << 10];
        loop {
            let length = from_client.read(&mut piece).await.unwrap_or(0);
            if to_host
                .send(Message::binary(piece[..length].to_vec()))
                .await
                .is_err()
                || length == 0
            {
                return std::future::pending().await;
            }
        }
    };
    let outwards = async {
        while let Some(Ok(message)) = from_host.next().await {
            match message {
                Message::Close(end) => return end.is_none_or(|end| end.code == CloseCode::Normal),
                Message::Binary(bytes) if to_client.write_all(&bytes).await.is_err() => break,
                _ => {}
            }
        }
        false
    };
    let is_whole = tokio::select! {
        never = inwards => never,
        is_whole = outwards => is_whole,
    };
    if is_whole {
        set_socket_linger(&socket, None)?;
    }
    Ok(())
}
