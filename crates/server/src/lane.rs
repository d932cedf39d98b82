//! One port, two threads: a connection moves to the thread that its next request belongs on.

use std::future::poll_fn;
use std::sync::{Arc, Mutex, PoisonError};
use std::task::Poll;

use axum::Router;
use axum::extract::{Request, State};
use axum::middleware::{Next, from_fn_with_state};
use axum::response::Response;
use futures_util::future::BoxFuture;
use tokio::runtime::Handle;

/// Where a connection has to go before its request is handled. Each request has it as an extension.
#[derive(Clone, Default)]
pub(crate) struct Lane(Arc<Mutex<Option<Handle>>>);

impl Lane {
    fn replace(&self, runtime: Option<Handle>) -> Option<Handle> {
        let mut wanted = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        std::mem::replace(&mut wanted, runtime)
    }

    /// Runs the connection until it ends, or until it has been handed to another runtime.
    pub fn drive(self, mut connection: BoxFuture<'static, ()>) -> BoxFuture<'static, ()> {
        Box::pin(async move {
            let wanted = poll_fn(|context| match connection.as_mut().poll(context) {
                Poll::Ready(()) => Poll::Ready(None),
                Poll::Pending => match self.replace(None) {
                    None => Poll::Pending,
                    wanted => Poll::Ready(wanted),
                },
            });
            if let Some(runtime) = wanted.await {
                runtime.spawn(self.drive(connection));
            }
        })
    }
}

/// These routes then run on this runtime, with their bodies and the tasks that they start.
pub fn on_runtime(runtime: Handle, routes: Router) -> Router {
    routes.layer(from_fn_with_state(runtime, change_lane))
}

async fn change_lane(State(runtime): State<Handle>, request: Request, next: Next) -> Response {
    if let Some(lane) = request.extensions().get::<Lane>() {
        // No waker is needed: the connection is polled as soon as it has moved.
        poll_fn(|_| {
            if Handle::current().id() == runtime.id() {
                return Poll::Ready(());
            }
            lane.replace(Some(runtime.clone()));
            Poll::Pending
        })
        .await;
    }
    next.run(request).await
}

#[cfg(test)]
mod tests {
    use std::io::{BufRead, BufReader, Write};
    use std::net::TcpStream;
    use std::sync::{Barrier, mpsc};

    use axum::routing::get;
    use tokio::runtime::Builder;

    use super::*;
    use crate::{Connections, Site, port};

    fn start(name: &str) -> Handle {
        let runtime = Builder::new_current_thread().enable_all().build().unwrap();
        let handle = runtime.handle().clone();
        let thread = std::thread::Builder::new().name(name.to_owned());
        thread
            .spawn(move || runtime.block_on(std::future::pending::<()>()))
            .unwrap();
        handle
    }

    fn thread_that_answers(mut connection: &TcpStream, path: &str) -> String {
        write!(connection, "GET {path} HTTP/1.1\r\nHost: localhost\r\n\r\n").unwrap();
        let lines = BufReader::new(connection).lines().map(Result::unwrap);
        lines.skip_while(|line| !line.is_empty()).nth(1).unwrap()
    }

    #[test]
    fn connection_follows_its_routes_and_a_stuck_thread_holds_up_only_its_own() {
        let fast = start("fast");
        let slow = start("slow");
        let name = get(async || format!("{}\n", std::thread::current().name().unwrap()));
        let routes = on_runtime(fast.clone(), Router::new().route("/fast", name.clone()))
            .merge(on_runtime(slow.clone(), Router::new().route("/slow", name)));
        let (bound, address) = mpsc::channel();
        fast.spawn(async move {
            let socket = port::bind("127.0.0.1", 0).await.unwrap();
            bound.send(socket.local_addr().unwrap()).unwrap();
            port::serve(Connections::default(), socket, None, routes, Site::LOOPBACK).await;
        });
        let address = address.recv().unwrap();

        let kept = TcpStream::connect(address).unwrap();
        let threads =
            ["/slow", "/fast", "/slow", "/fast"].map(|path| thread_that_answers(&kept, path));
        assert_eq!(threads, ["slow", "fast", "slow", "fast"]);

        let (stuck, is_stuck) = mpsc::channel();
        slow.spawn(async move {
            stuck.send(()).unwrap();
            Barrier::new(2).wait();
        });
        is_stuck.recv().unwrap();
        for connection in [kept, TcpStream::connect(address).unwrap()] {
            assert_eq!(thread_that_answers(&connection, "/fast"), "fast");
        }
    }
}
