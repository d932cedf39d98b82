//! Compressed, large and deep requests, and too many connections.

use std::io::Write;
use std::net::TcpStream;

use crossdex_testkit::responses::{message, request, user};
use crossdex_testkit::{Answer, Fake, Scratch, eventually, http, json};

use crate::{Server, assert_has, serve_command, task};

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder
        .write_all(bytes)
        .and_then(|()| encoder.finish())
        .unwrap()
}

#[test]
fn compressed_bodies_are_taken_within_the_limit() {
    let (scratch, fake) = (Scratch::default(), Fake::saying("fine"));
    let server = Server::start(&mut serve_command(&scratch, &fake));
    let post = |encoding, body: &[u8]| {
        http::request(
            "POST",
            &format!("{}/v1/responses", server.url),
            &[("content-encoding", encoding)],
            Some(body),
        )
        .unwrap()
    };
    let zstd = |bytes: &[u8]| zstd::encode_all(bytes, 1).unwrap();
    for (encoding, pack) in [("GZIP", gzip as fn(&[u8]) -> Vec<u8>), ("zstd", zstd)] {
        let packed = pack(task().to_string().as_bytes());
        assert_eq!(
            Answer::parse(&post(encoding, &packed).text()).text(),
            "fine"
        );
        assert_has(
            &post(encoding, &packed[..packed.len() / 2]).text(),
            &["cannot be decompressed"],
        );
        let bomb = post(encoding, &pack(&vec![b' '; 1 << 20]).repeat(2000));
        assert_eq!(bomb.status(), 413);
        assert_has(&bomb.text(), &["256 MiB"]);
    }
    assert_eq!(
        (post("br", b"{}").status(), fake.requests().len()),
        (415, 2)
    );
    let deep = format!(
        "{{\"input\":[{{\"output\":{}0{}}}]}}",
        "[".repeat(100_000),
        "]".repeat(100_000)
    );
    assert_has(&post("identity", deep.as_bytes()).text(), &["256 levels"]);
}

#[test]
fn history_of_fifty_megabytes_of_screenshots_is_ordinary() {
    let (scratch, fake) = (Scratch::default(), Fake::saying("fine").taking_anything());
    let server = Server::start(&mut serve_command(&scratch, &fake));
    let url = format!("data:image/png;base64,{}", "A".repeat(5 << 20));
    let screenshot = message("user", json!([{ "type": "input_image", "image_url": url }]));
    assert_eq!(server.ask(&request(vec![screenshot; 10])).text(), "fine");
    assert!(
        fake.received().last().unwrap().headers["content-length"]
            .parse::<usize>()
            .unwrap()
            > 50 << 20
    );
}

#[test]
fn connection_past_the_limit_is_told_so() {
    let (scratch, fake) = (Scratch::default(), Fake::saying("fine"));
    let mut limited = scratch.command("prlimit");
    limited
        .args(["--nofile=120", env!("CARGO_BIN_EXE_crossdex")])
        .args(serve_command(&scratch, &fake).get_args());
    let server = Server::start(&mut limited);
    let held: Vec<_> = (0..40)
        .map(|_| TcpStream::connect(server.url.trim_start_matches("http://")).unwrap())
        .collect();
    let refused = server.get("/models", &[]);
    assert_eq!(
        (refused.status(), refused.header("retry-after")),
        (503, Some("1"))
    );
    assert_has(&refused.text(), &["limit of 40 connections"]);
    drop(held);
    eventually(
        || (server.get("/models", &[]).status() == 200).then_some(()),
        String::new,
    );
}

#[test]
fn reply_of_megabytes_ends_whole() {
    let text = &*"many words ".repeat(120_000).leak();
    let (scratch, fake) = (Scratch::default(), Fake::saying(text));
    let server = Server::start(&mut serve_command(&scratch, &fake));
    assert!(server.ask(&request(vec![user("go")])).text() == text);
}
