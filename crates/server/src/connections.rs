//! The life of a connection: its seat, its handshake, its requests and its end.

use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::extract::Request;
use axum::http::StatusCode;
use axum::http::header::{CONNECTION, RETRY_AFTER};
use axum::response::Response;
use futures_util::future::BoxFuture;
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::{Service, service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpListener;
use tokio::sync::{Semaphore, watch};
use tokio::time::timeout;
use tokio_rustls::TlsAcceptor;

use crate::lane::Lane;
use crate::socket::{Socket, Tether};

/// A connection keeps its read buffer for as long as its reply streams.
const READ_BUFFER: usize = 32 << 10;
/// Longer than clients keep an idle connection, so that they are the ones to close it.
const IDLE_CONNECTION: Duration = Duration::from_secs(120);
const MOST_CONNECTIONS: u64 = 10_000;
const HANDSHAKE: Duration = Duration::from_secs(10);

/// Makes the answer to a request from a status, a code and a message.
pub type Refuse = fn(&Request, StatusCode, &str, &str) -> Response;

/// The open connections of a listener. Each holds a receiver until it ends or becomes a WebSocket.
#[derive(Clone, Default)]
pub struct Connections(watch::Sender<Stage>);

#[derive(Clone, Copy, Default, PartialEq)]
enum Stage {
    #[default]
    Serving,
    Draining,
    Cut,
}

impl Connections {
    /// Accepts connections until the future is dropped.
    pub fn accept(
        self,
        listener: TcpListener,
        tls: Option<TlsAcceptor>,
        routes: Router,
        refuse: Refuse,
    ) -> BoxFuture<'static, ()> {
        // Boxed, because an `async fn` is compiled with its caller's settings.
        Box::pin(self.keep_accepting(listener, tls, routes, refuse))
    }

    async fn keep_accepting(
        self,
        listener: TcpListener,
        tls: Option<TlsAcceptor>,
        routes: Router,
        refuse: Refuse,
    ) {
        let most = most_connections();
        let seats = Arc::new(Semaphore::new(most));
        let turning_away = Router::new().fallback(async move |request: Request| {
            let message = format!("the server is at its limit of {most} connections");
            (
                [(CONNECTION, "close"), (RETRY_AFTER, "1")],
                refuse(
                    &request,
                    StatusCode::SERVICE_UNAVAILABLE,
                    "server_is_overloaded",
                    &message,
                ),
            )
        });
        loop {
            match listener.accept().await {
                Ok((stream, _)) => {
                    let socket = Socket::new(stream, seats.clone().try_acquire_owned().ok());
                    let has_seat = socket.seat.is_some();
                    let routes = if has_seat { &routes } else { &turning_away };
                    let lane = Lane::default();
                    let connection = greet(
                        socket,
                        tls.clone(),
                        routes.clone(),
                        lane.clone(),
                        self.0.subscribe(),
                    );
                    if has_seat {
                        tokio::spawn(lane.drive(Box::pin(connection)));
                    } else {
                        tokio::spawn(timeout(HANDSHAKE, connection));
                    }
                }
                // Out of descriptors, most likely, which passes as streams end.
                Err(error) => {
                    tracing::warn!(target: "server", "could not accept a connection: {error}");
                    tokio::time::sleep(Duration::from_millis(200)).await;
                }
            }
        }
    }

    /// Closes each connection once its reply has ended.
    pub async fn drain(&self) {
        self.0.send_replace(Stage::Draining);
        self.0.closed().await;
    }

    /// Closes those that are left, so that their requests are accounted for.
    pub async fn cut(&self) {
        self.0.send_replace(Stage::Cut);
        self.0.closed().await;
    }
}

/// Raises the limit on descriptors, which is often 1,024. A stream takes two, and agents and the
/// store need some.
fn most_connections() -> usize {
    let limit = getrlimit(Resource::Nofile);
    let wanted = limit
        .maximum
        .unwrap_or(u64::MAX)
        .min(3 * MOST_CONNECTIONS)
        .max(limit.current.unwrap_or(0));
    // macOS may refuse more than 10,240, whatever its hard limit says.
    let raise = |most: u64| {
        setrlimit(
            Resource::Nofile,
            Rlimit {
                current: Some(most),
                ..limit
            },
        )
    };
    let _ = raise(wanted).or_else(|_| raise(wanted.min(10_240).max(limit.current.unwrap_or(0))));
    getrlimit(Resource::Nofile)
        .current
        .map_or(MOST_CONNECTIONS, |limit| (limit / 3).min(MOST_CONNECTIONS)) as usize
}

async fn greet(
    socket: Socket,
    tls: Option<TlsAcceptor>,
    routes: Router,
    lane: Lane,
    draining: watch::Receiver<Stage>,
) {
    let tether = socket.tether.clone();
    let Some(tls) = tls else {
        return serve(socket, tether, routes, lane, draining).await;
    };
    // Boxed, or plain connections would carry the room that TLS needs.
    Box::pin(async {
        let mut stopping = draining.clone();
        let greeted = tokio::select! {
            greeted = timeout(HANDSHAKE, tls.accept(socket)) => greeted,
            Ok(()) = stopping.changed() => return,
        };
        if let Ok(Ok(socket)) = greeted {
            serve(socket, tether, routes, lane, draining).await;
        }
    })
    .await;
}

async fn serve(
    socket: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
    tether: Arc<Tether>,
    routes: Router,
    lane: Lane,
    mut draining: watch::Receiver<Stage>,
) {
    let routes = TowerToHyperService::new(routes);
    let service = service_fn(move |mut request: Request<Incoming>| {
        request.extensions_mut().insert(tether.clone());
        request.extensions_mut().insert(lane.clone());
        routes.call(request)
    });
    let connection = http1::Builder::new()
        .max_buf_size(READ_BUFFER)
        .timer(TokioTimer::new())
        .header_read_timeout(IDLE_CONNECTION)
        .serve_connection(TokioIo::new(socket), service)
        .with_upgrades();
    tokio::pin!(connection);
    tokio::select! {
        _ = connection.as_mut() => return,
        Ok(()) = draining.changed() => connection.as_mut().graceful_shutdown(),
    }
    tokio::select! { _ = connection => {}, _ = draining.wait_for(|stage| *stage == Stage::Cut) => {} }
}
