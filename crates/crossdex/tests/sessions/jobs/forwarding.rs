//! `sessions forward`.

use std::io::{ErrorKind, Read, Write};
use std::net::TcpStream;

use crossdex_testkit::{Process, http};

use super::Shop;

#[test]
#[ignore = "needs real programs"]
fn forward_leads_to_a_server_that_it_starts_in_the_jobs_seal() {
    let Some(shop) = Shop::open("") else { return };
    shop.task("pass", "site", "-", &[]).succeeded();
    let local = crossdex_testkit::free_port().to_string();
    let words = [
        "sessions",
        "forward",
        "site",
        "8123",
        "--local",
        &local,
        "--",
        "python3",
        "-u",
        "-m",
        "http.server",
        "8123",
    ];
    let forward = Process::spawn(&mut shop.rig.crossdex(&words));
    forward.line_with("Serving HTTP");
    assert_eq!(
        http::send(&format!("http://127.0.0.1:{local}/work-site"), &[], None).text(),
        "fine\n"
    );
}

#[test]
#[ignore = "needs real programs"]
fn a_broken_connection_does_not_pass_for_a_whole_answer() {
    const SERVER: &str = "
import socket, struct
server = socket.create_server(('127.0.0.1', 8123))
print('ready', flush=True)
while True:
    with server.accept()[0] as peer:
        wish = peer.recv(1)
        if wish == b'b':
            peer.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack('ii', 1, 0))
        peer.sendall(b'some')
        if wish == b'c':
            peer.recv(1)
";
    let Some(shop) = Shop::open("") else { return };
    shop.task("pass", "site", "-", &[]).succeeded();
    let local = crossdex_testkit::free_port();
    let mut forward = shop.rig.crossdex(&["sessions", "forward", "site", "8123"]);
    forward.args(["--local", &local.to_string(), "--", "python3", "-c", SERVER]);
    let forward = Process::spawn(&mut forward);
    forward.line_with("ready");
    let ask = |wish: &[u8]| {
        let mut socket = TcpStream::connect(("127.0.0.1", local)).unwrap();
        socket.write_all(wish).unwrap();
        socket
    };
    let rest_of = |mut socket: TcpStream| {
        let rest = socket.read_to_end(&mut Vec::new());
        rest.map_err(|error| error.kind())
    };
    assert_eq!(rest_of(ask(b"a")), Ok(4));
    assert_eq!(rest_of(ask(b"b")), Err(ErrorKind::ConnectionReset));
    let mut half_answered = ask(b"c");
    half_answered.read_exact(&mut [0; 4]).unwrap();
    forward.signal(9);
    assert_eq!(rest_of(half_answered), Err(ErrorKind::ConnectionReset));
}
