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
        if peer.recv(1) == b'b':
            peer.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack('ii', 1, 0))
        peer.sendall(b'some')
";
    let Some(shop) = Shop::open("") else { return };
    shop.task("pass", "site", "-", &[]).succeeded();
    let local = crossdex_testkit::free_port();
    let mut forward = shop.rig.crossdex(&["sessions", "forward", "site", "8123"]);
    forward.args(["--local", &local.to_string(), "--", "python3", "-c", SERVER]);
    let forward = Process::spawn(&mut forward);
    forward.line_with("ready");
    let ends = [b"a", b"b"].map(|wish| {
        let mut socket = TcpStream::connect(("127.0.0.1", local)).unwrap();
        socket.write_all(wish).unwrap();
        socket
            .read_to_end(&mut Vec::new())
            .map_err(|error| error.kind())
    });
    assert_eq!(ends, [Ok(4), Err(ErrorKind::ConnectionReset)]);
}
