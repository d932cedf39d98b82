//! An accepted connection, which ends when its client stops reading or loses the right to be there.

use std::io::IoSlice;
use std::io::{self, ErrorKind};
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::{Context, Poll};
use std::time::Duration;

use futures_util::task::AtomicWaker;
use rustix::net::sockopt::set_socket_recv_buffer_size;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::TcpStream;
use tokio::sync::OwnedSemaphorePermit;
use tokio::time::{Sleep, sleep};

const LONGEST_STALL: Duration = Duration::from_secs(120);
const SMALL_WRITE: usize = 512;
/// A long history then arrives at once, and its sender is not woken for each piece.
const LOCAL_RECEIVE_BUFFER: usize = 2 << 20;

/// Ends a connection from outside, even after it has become a WebSocket. Each request has it as an
/// extension.
#[derive(Default)]
pub struct Tether {
    is_cut: AtomicBool,
    reader: AtomicWaker,
}

impl Tether {
    /// Ends the connection.
    pub fn cut(&self) {
        self.is_cut.store(true, Ordering::Release);
        self.reader.wake();
    }

    fn check(&self) -> io::Result<()> {
        if self.is_cut.load(Ordering::Acquire) {
            Err(ErrorKind::ConnectionAborted.into())
        } else {
            Ok(())
        }
    }
}

/// A client's connection.
pub struct Socket {
    stream: TcpStream,
    stall: Option<Pin<Box<Sleep>>>,
    pub tether: Arc<Tether>,
    /// `None` if the listener is full.
    pub seat: Option<OwnedSemaphorePermit>,
}

impl Socket {
    /// Takes over a connection that has just been accepted.
    pub fn new(stream: TcpStream, seat: Option<OwnedSemaphorePermit>) -> Self {
        let _ = stream.set_nodelay(true);
        // Across a network the system's own tuning does better, and a set size would switch that off.
        if stream.peer_addr().is_ok_and(|peer| peer.ip().is_loopback()) {
            let _ = set_socket_recv_buffer_size(&stream, LOCAL_RECEIVE_BUFFER);
        }
        Self {
            stream,
            stall: None,
            tether: Arc::default(),
            seat,
        }
    }
}

impl AsyncRead for Socket {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        self.tether.reader.register(context.waker());
        self.tether.check()?;
        Pin::new(&mut self.stream).poll_read(context, buffer)
    }
}

impl Socket {
    fn write(
        &mut self,
        context: &mut Context<'_>,
        write: impl FnOnce(Pin<&mut TcpStream>, &mut Context<'_>) -> Poll<io::Result<usize>>,
    ) -> Poll<io::Result<usize>> {
        self.tether.check()?;
        let written = write(Pin::new(&mut self.stream), context);
        if written.is_ready() {
            self.stall = None;
            return written;
        }
        let stall = self
            .stall
            .get_or_insert_with(|| Box::pin(sleep(LONGEST_STALL)));
        stall
            .as_mut()
            .poll(context)
            .map(|()| Err(ErrorKind::TimedOut.into()))
    }
}

impl AsyncWrite for Socket {
    fn poll_write(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        self.write(context, |stream, context| stream.poll_write(context, bytes))
    }

    /// Otherwise hyper copies all into one buffer, which then stays as large for as long as the reply streams.
    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        pieces: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        if pieces.iter().map(|piece| piece.len()).sum::<usize>() > SMALL_WRITE {
            return self.write(context, |stream, context| {
                stream.poll_write_vectored(context, pieces)
            });
        }
        // Joining a token and its framing costs less than `writev` does.
        let mut joined = [0; SMALL_WRITE];
        let mut length = 0;
        for piece in pieces {
            joined[length..][..piece.len()].copy_from_slice(piece);
            length += piece.len();
        }
        self.poll_write(context, &joined[..length])
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(context)
    }
}

#[cfg(test)]
mod tests {
    use tokio::io::AsyncWriteExt;
    use tokio::net::TcpListener;

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn client_that_stops_reading_is_let_go() -> io::Result<()> {
        let listener = TcpListener::bind("127.0.0.1:0").await?;
        let _client = TcpStream::connect(listener.local_addr()?).await?;
        let mut socket = Socket::new(listener.accept().await?.0, None);
        let outcome = socket.write_all(&vec![0; 64 << 20]).await;
        assert_eq!(
            outcome.map_err(|error| error.kind()),
            Err(ErrorKind::TimedOut)
        );
        Ok(())
    }
}
