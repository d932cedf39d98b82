//! Codex's WebSocket transport. A frame may add to the last response of its connection, and no
//! other state is kept.

use std::sync::Arc;

use axum::Extension;
use axum::extract::ws::rejection::WebSocketUpgradeRejection;
use axum::extract::ws::{Message, WebSocket, WebSocketUpgrade};
use axum::http::{HeaderMap, HeaderValue, StatusCode};
use axum::response::Response;
use crossdex_translate::{Class, Failure, Transport};
use futures_util::SinkExt;
use indexmap::IndexMap;
use serde_json::json;
use serde_json::value::{RawValue, to_raw_value};

use super::body::LARGEST_BODY;
use super::errors::error_response;
use crate::exchange::{Asker, ClientKind, Exchange, new_reply};
use crate::gateway::Gateway;
use crate::origin::Origin;

type Items = Vec<Box<RawValue>>;

struct SocketClient {
    socket: WebSocket,
    gateway: Arc<Gateway>,
    asker: Asker,
    /// The last response's id, and the history up to its end.
    last: Option<(String, Items)>,
    /// A frame that came while a reply was streaming.
    waiting: Option<Message>,
}

/// Why a frame got no reply.
enum Stop {
    Refuse(&'static str, String),
    Close,
}

impl From<axum::Error> for Stop {
    fn from(_: axum::Error) -> Self {
        Self::Close
    }
}

impl From<Failure> for Stop {
    fn from(failure: Failure) -> Self {
        Self::Refuse("invalid_request", failure.message)
    }
}

impl From<serde_json::Error> for Stop {
    fn from(error: serde_json::Error) -> Self {
        Self::Refuse(
            "invalid_request",
            format!("the frame is not a response.create object: {error}"),
        )
    }
}

pub(crate) async fn upgrade(
    Extension(gateway): Extension<Arc<Gateway>>,
    origin: Option<Extension<Origin>>,
    headers: HeaderMap,
    upgrade: Result<WebSocketUpgrade, WebSocketUpgradeRejection>,
) -> Response {
    let Ok(upgrade) = upgrade else {
        // On 426 Codex switches to HTTP at once; on other statuses it first tries seven times.
        let status = if headers.contains_key("upgrade") {
            StatusCode::UPGRADE_REQUIRED
        } else {
            StatusCode::NOT_FOUND
        };
        return error_response(
            status,
            "not_found",
            "send requests to this path with POST, or over a WebSocket",
        );
    };
    let asker = Asker::of(origin, &headers, Transport::WebSocket);
    let upgrade = upgrade
        .max_frame_size(LARGEST_BODY)
        .max_message_size(LARGEST_BODY);
    let mut response = upgrade.on_upgrade(move |socket| {
        SocketClient {
            socket,
            gateway,
            asker,
            last: None,
            waiting: None,
        }
        .serve()
    });
    response
        .headers_mut()
        .insert("x-reasoning-included", HeaderValue::from_static("true"));
    response
}

impl SocketClient {
    async fn serve(mut self) {
        while let Some(Ok(frame)) = match self.waiting.take() {
            Some(frame) => Some(Ok(frame)),
            None => self.socket.recv().await,
        } {
            let outcome = match frame {
                Message::Text(_) | Message::Binary(_) => self.answer(&frame.into_data()).await,
                _ => Ok(()),
            };
            match outcome {
                Ok(()) => {}
                Err(Stop::Refuse(code, message)) => {
                    let error = json!({ "type": "error", "status": 400, "error": { "type": "invalid_request_error", "code": code, "message": message } });
                    let _ = self.socket.send(error.to_string().into()).await;
                }
                Err(Stop::Close) => return drop(self.socket.close().await),
            }
        }
    }

    async fn answer(&mut self, frame: &[u8]) -> Result<(), Stop> {
        let mut request: IndexMap<String, Box<RawValue>> = serde_json::from_slice(frame)?;
        let mut take = |name| {
            serde_json::from_str(
                request
                    .shift_remove(name)
                    .as_ref()
                    .map_or("null", |value| value.get()),
            )
        };
        let [kind, previous, generates]: [serde_json::Value; 3] = [
            take("type")?,
            take("previous_response_id")?,
            take("generate")?,
        ];
        if kind != "response.create" {
            return Err(Failure::new(
                Class::BadRequest,
                "a frame's `type` must be response.create",
            )
            .into());
        }
        let mut items = match self.last.take_if(|(id, _)| previous == *id) {
            Some((_, items)) => items,
            None if previous.is_null() => Vec::new(),
            // It then sends everything again.
            None if self.asker.client_kind == ClientKind::Codex => return Err(Stop::Close),
            None => {
                return Err(Stop::Refuse(
                    "previous_response_not_found",
                    "only the last response of this connection is kept".to_owned(),
                ));
            }
        };
        match request.shift_remove("input") {
            Some(text) if text.get().starts_with('"') => {
                items.push(to_raw_value(&json!({ "role": "user", "content": text }))?)
            }
            Some(more) => items.extend(serde_json::from_str::<Items>(more.get())?),
            None => {}
        }
        request.insert("input".to_owned(), to_raw_value(&items)?);
        let source = serde_json::to_vec(&request)?;
        drop(request);
        if source.len() > LARGEST_BODY {
            return Err(Stop::Refuse(
                "request_too_large",
                format!(
                    "the history is over the limit of {} MiB",
                    LARGEST_BODY >> 20
                ),
            ));
        }
        let continuation = if generates == false {
            self.warm_up().await?
        } else {
            self.generate(source).await?
        };
        self.last =
            continuation.map(|(id, output)| (id, items.into_iter().chain(output).collect()));
        Ok(())
    }

    async fn warm_up(&mut self) -> Result<Option<(String, Items)>, Stop> {
        let mut reply = new_reply("", Transport::WebSocket, Default::default())?;
        reply.complete_empty();
        self.send(reply.take_messages())
            .await
            .map(|()| reply.continuation())
    }

    /// A client that leaves cancels the provider's request.
    async fn generate(&mut self, source: Vec<u8>) -> Result<Option<(String, Items)>, Stop> {
        let mut exchange =
            Exchange::start(&self.gateway, source.into(), self.asker.clone()).await?;
        loop {
            let events = {
                let next = exchange.next_messages();
                tokio::pin!(next);
                loop {
                    tokio::select! {
                        events = &mut next => break events,
                        frame = self.socket.recv(), if self.waiting.is_none() => match frame {
                            Some(Ok(Message::Ping(_) | Message::Pong(_))) => {}
                            Some(Ok(frame @ (Message::Text(_) | Message::Binary(_)))) => self.waiting = Some(frame),
                            _ => return Err(Stop::Close),
                        },
                    }
                }
            };
            let Some(events) = events else {
                return Ok(exchange.reply.continuation());
            };
            self.send(events).await?;
        }
    }

    async fn send(&mut self, messages: Vec<Vec<u8>>) -> Result<(), Stop> {
        for message in messages {
            self.socket
                .feed(String::from_utf8_lossy(&message).into_owned().into())
                .await?;
        }
        Ok(self.socket.flush().await?)
    }
}
