//! The HTTP proxy of a seal. One connection leads to one server, and what follows its first request is not read.

use std::io::{self, ErrorKind};
use std::net::{IpAddr, SocketAddr};
use std::time::Duration;

use crossdex_session::{HostRule, Place};
use hyper_util::client::proxy::matcher::Intercept;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpStream, lookup_host};
use tokio::time::timeout;

use super::gate::{Gate, Verdict};
use super::refusals::Refusals;

const LONGEST_HEAD: usize = 64 << 10;
const MOST_HEADERS: usize = 128;
const TIME_TO_ASK: Duration = Duration::from_secs(30);
const TIME_TO_CONNECT: Duration = Duration::from_secs(10);
const TIME_TO_LEAVE: Duration = Duration::from_secs(1);
/// They are about the way to the proxy, or are written anew.
const NOT_PASSED_ON: [&str; 4] = [
    "host",
    "connection",
    "proxy-connection",
    "proxy-authorization",
];

/// What a client's first request asks for.
struct Request {
    place: Place,
    port: u16,
    /// The head for the server. A tunnel has none.
    head: Option<Vec<u8>>,
}

/// Answers one connection from inside.
pub(super) async fn serve(
    mut inner: TcpStream,
    gate: &Gate,
    refusals: &Refusals,
) -> io::Result<()> {
    let (head, rest) = timeout(TIME_TO_ASK, read_head(&mut inner)).await??;
    let Some(request) = Request::read(&head) else {
        let words = "This proxy takes CONNECT, or a request for an http:// URL.";
        return turn_away(inner, 400, words).await;
    };
    let Request { place, port, head } = request;
    let addresses = match gate.judge(&place, port, resolve).await {
        Verdict::Dial(addresses) => addresses,
        Verdict::Refuse(words) => {
            if !gate.unlogged.iter().any(|rule| rule.names(&place, port)) {
                refusals.add(&words);
            }
            return turn_away(inner, 403, &words).await;
        }
    };
    let target = HostRule {
        place,
        port: Some(port),
    };
    let scheme = if head.is_some() { "http" } else { "https" };
    let mut outer = match dial(gate, scheme, &target, &addresses).await {
        Ok(outer) => outer,
        Err(error) => {
            let words = format!("{target} is allowed, but cannot be reached: {error}.");
            return turn_away(inner, 502, &words).await;
        }
    };
    match head {
        Some(head) => outer.write_all(&head).await?,
        None => inner.write_all(b"HTTP/1.1 200 OK\r\n\r\n").await?,
    }
    outer.write_all(&rest).await?;
    join(inner, outer).await
}

/// Copies both ways until both have ended.
pub(super) async fn join(mut inner: TcpStream, mut outer: TcpStream) -> io::Result<()> {
    inner.set_nodelay(true)?;
    outer.set_nodelay(true)?;
    tokio::io::copy_bidirectional(&mut inner, &mut outer)
        .await
        .map(drop)
}

impl Request {
    fn read(head: &[u8]) -> Option<Self> {
        let mut headers = [httparse::EMPTY_HEADER; MOST_HEADERS];
        let mut request = httparse::Request::new(&mut headers);
        request.parse(head).ok()?;
        let method = request.method?;
        let target = request.path?;
        if method == "CONNECT" {
            let (host, port) = target.rsplit_once(':')?;
            return Some(Self {
                place: Place::of(host)?,
                port: port.parse().ok()?,
                head: None,
            });
        }
        let url = url::Url::parse(target)
            .ok()
            .filter(|url| url.scheme() == "http")?;
        let path = &url[url::Position::BeforePath..url::Position::AfterQuery];
        let host = &url[url::Position::BeforeHost..url::Position::AfterPort];
        let version = request.version?;
        let mut head = format!("{method} {path} HTTP/1.{version}\r\nHost: {host}\r\n").into_bytes();
        let mut connection = "close";
        for header in request.headers.iter() {
            let name = header.name.to_lowercase();
            if name == "upgrade" {
                connection = "upgrade";
            }
            if !NOT_PASSED_ON.contains(&name.as_str()) {
                head.extend([header.name.as_bytes(), b": ", header.value, b"\r\n"].concat());
            }
        }
        head.extend(format!("Connection: {connection}\r\n\r\n").bytes());
        Some(Self {
            place: Place::of(url.host_str()?)?,
            port: url.port_or_known_default()?,
            head: Some(head),
        })
    }
}

/// The head of a request or a response, and what has come after it.
async fn read_head(stream: &mut TcpStream) -> io::Result<(Vec<u8>, Vec<u8>)> {
    let mut head = Vec::with_capacity(4096);
    loop {
        let looked_at = head.len().saturating_sub(3);
        if head.len() > LONGEST_HEAD || stream.read_buf(&mut head).await? == 0 {
            return Err(ErrorKind::InvalidData.into());
        }
        if let Some(end) = head[looked_at..]
            .windows(4)
            .position(|bytes| bytes == b"\r\n\r\n")
        {
            let rest = head.split_off(looked_at + end + 4);
            return Ok((head, rest));
        }
    }
}

async fn resolve(name: String) -> Vec<IpAddr> {
    let found = lookup_host((name, 0)).await.into_iter().flatten();
    found.map(|address| address.ip()).collect()
}

async fn dial(
    gate: &Gate,
    scheme: &str,
    target: &HostRule,
    addresses: &[SocketAddr],
) -> io::Result<TcpStream> {
    let is_local = addresses.iter().any(|address| address.ip().is_loopback());
    let url = format!("{scheme}://{target}")
        .parse()
        .ok()
        .filter(|_| !is_local);
    if let Some(proxy) = url.and_then(|url| gate.outer_proxy.intercept(&url)) {
        return timeout(TIME_TO_CONNECT, tunnel(&proxy, target)).await?;
    }
    let mut failure = io::Error::other("its name has no address");
    for address in addresses {
        match timeout(TIME_TO_CONNECT, TcpStream::connect(address)).await {
            Ok(Ok(stream)) => return Ok(stream),
            Ok(Err(error)) => failure = error,
            Err(late) => failure = late.into(),
        }
    }
    Err(failure)
}

/// Goes through the user's own proxy. Plain HTTP is tunnelled too, or a second request could name another host.
async fn tunnel(proxy: &Intercept, target: &HostRule) -> io::Result<TcpStream> {
    let url = proxy.uri();
    let host = url.host().filter(|_| url.scheme_str() == Some("http"));
    let host =
        host.ok_or_else(|| io::Error::other("the host's own proxy is not an http:// one"))?;
    let port = url.port_u16().unwrap_or(80);
    let mut stream = TcpStream::connect(format!("{host}:{port}")).await?;
    let login = proxy.basic_auth().and_then(|login| login.to_str().ok());
    let login = login.map(|login| format!("Proxy-Authorization: {login}\r\n"));
    let request = format!(
        "CONNECT {target} HTTP/1.1\r\nHost: {target}\r\n{}\r\n",
        login.unwrap_or_default()
    );
    stream.write_all(request.as_bytes()).await?;
    // Byte by byte, since the server may speak first.
    let mut head = Vec::new();
    while !head.ends_with(b"\r\n\r\n") && head.len() < LONGEST_HEAD {
        head.push(stream.read_u8().await?);
    }
    let mut headers = [httparse::EMPTY_HEADER; MOST_HEADERS];
    let mut response = httparse::Response::new(&mut headers);
    match response.parse(&head).ok().and(response.code) {
        Some(200..300) => Ok(stream),
        code => Err(io::Error::other(format!(
            "the host's own proxy answers {}",
            code.unwrap_or_default()
        ))),
    }
}

/// The words stand in the status line too, which is all that some programs show of a refused tunnel.
async fn turn_away(mut inner: TcpStream, status: u16, words: &str) -> io::Result<()> {
    let length = words.len() + 1;
    let response = format!(
        "HTTP/1.1 {status} {words}\r\nContent-Type: text/plain\r\nContent-Length: {length}\r\nConnection: close\r\n\r\n{words}\n"
    );
    inner.write_all(response.as_bytes()).await?;
    inner.shutdown().await?;
    // Closing with a body unread would reset the connection, and lose the words.
    let _ = timeout(
        TIME_TO_LEAVE,
        tokio::io::copy(&mut inner, &mut tokio::io::sink()),
    )
    .await;
    Ok(())
}

#[cfg(test)]
mod tests {
    use hyper_util::client::proxy::matcher::Matcher;
    use tokio::net::TcpListener;

    use super::*;

    async fn listener() -> (TcpListener, SocketAddr) {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let address = listener.local_addr().unwrap();
        (listener, address)
    }

    /// Sends a request through the proxy, and gives all of the answer.
    async fn through(gate: &Gate, refusals: &Refusals, request: &str) -> String {
        let (proxy, address) = listener().await;
        let mut client = TcpStream::connect(address).await.unwrap();
        client.write_all(request.as_bytes()).await.unwrap();
        client.shutdown().await.unwrap();
        let _ = serve(proxy.accept().await.unwrap().0, gate, refusals).await;
        let mut answer = String::new();
        client.read_to_string(&mut answer).await.unwrap();
        answer
    }

    /// A server that answers with `greeting`, and then with all that it was sent.
    async fn echo(greeting: &'static str) -> SocketAddr {
        let (server, address) = listener().await;
        tokio::spawn(async move {
            while let Ok((mut stream, _)) = server.accept().await {
                stream.write_all(greeting.as_bytes()).await.unwrap();
                let (mut from, mut to) = stream.split();
                let _ = tokio::io::copy(&mut from, &mut to).await;
            }
        });
        address
    }

    #[tokio::test]
    async fn an_allowed_server_gets_the_request_and_a_refusal_names_its_flag() {
        let server = echo("").await;
        let gate = Gate::to(vec![server.to_string().parse().unwrap()]);
        let refusals = Refusals::default();
        let plain = format!(
            "POST http://{server}/a?b HTTP/1.1\r\nHost: other.test\r\nProxy-Authorization: x\r\nA: b\r\n\r\nbody"
        );
        assert_eq!(
            through(&gate, &refusals, &plain).await,
            format!(
                "POST /a?b HTTP/1.1\r\nHost: {server}\r\nA: b\r\nConnection: close\r\n\r\nbody"
            )
        );
        let tunnel = format!("CONNECT {server} HTTP/1.1\r\n\r\nearly");
        assert_eq!(
            through(&gate, &refusals, &tunnel).await,
            "HTTP/1.1 200 OK\r\n\r\nearly"
        );
        for _ in 0..2 {
            let refused = through(&gate, &refusals, "CONNECT a.test:443 HTTP/1.1\r\n\r\n").await;
            assert!(refused.starts_with(
                "HTTP/1.1 403 The seal refused a.test:443 (hint: `--allow-host a.test`"
            ));
        }
        assert_eq!(refusals.all().len(), 1);
        for junk in [
            "GET / HTTP/1.1",
            "CONNECT a\u{1b}b:1 HTTP/1.1",
            "CONNECT a.test HTTP/1.1",
            "\u{0}",
        ] {
            let answer = through(&gate, &refusals, &format!("{junk}\r\n\r\n")).await;
            assert!(answer.starts_with("HTTP/1.1 400"), "{junk}");
        }
    }

    #[tokio::test]
    async fn the_users_own_proxy_is_asked_for_a_tunnel() {
        let outer = echo("HTTP/1.1 200 OK\r\n\r\n").await;
        let gate = Gate {
            outer_proxy: Matcher::builder()
                .all(format!("http://u:p@{outer}"))
                .build(),
            ..Gate::to(vec!["203.0.113.7".parse().unwrap()])
        };
        let answer = through(
            &gate,
            &Refusals::default(),
            "GET http://203.0.113.7/ HTTP/1.1\r\n\r\n",
        )
        .await;
        let asked = "CONNECT 203.0.113.7:80 HTTP/1.1\r\nHost: 203.0.113.7:80\r\nProxy-Authorization: Basic dTpw\r\n\r\nGET / ";
        assert!(answer.starts_with(asked), "{answer}");
    }
}
