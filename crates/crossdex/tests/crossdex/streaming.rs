//! Streams while they are open: silence, leaving clients, and shutdown.

use std::sync::mpsc::{self, Sender};

use crossdex_testkit::chat::{DONE, chunk, finish};
use crossdex_testkit::{Fake, Reply, Scratch, eventually, http};

use crate::{AS_CODEX, Server, assert_has, crossdex, serve_command, task};

fn live_fake() -> (Sender<String>, Fake) {
    let (provider, parts) = mpsc::channel();
    let mut parts = Some(parts);
    (
        provider,
        Fake::new(move |_| Reply::Live(parts.take().unwrap())),
    )
}

/// A stream whose first words have arrived while the provider holds back the rest.
fn open_stream(server: &Server, provider: &Sender<String>) -> impl Iterator<Item = String> + use<> {
    provider.send(chunk("first words")).unwrap();
    let mut lines = server.post(&[AS_CODEX], &task()).lines();
    assert!(lines.any(|line| line.contains("first words")));
    lines
}

#[test]
fn silence_is_filled_with_real_events() {
    let (scratch, (_provider, fake)) = (Scratch::default(), live_fake());
    let server = Server::start(&mut serve_command(&scratch, &fake));
    let mut events = server
        .post(&[AS_CODEX], &task())
        .lines()
        .filter(|line| line.starts_with("data: "));
    assert_has(&events.nth(2).unwrap(), &["response.in_progress"]);
}

#[test]
fn provider_that_stalls_fails_the_reply() {
    let (scratch, (provider, fake)) = (Scratch::default(), live_fake());
    scratch.write(
        "home/crossdex/config.toml",
        format!(
            "[providers.lab]\nbase_url = '{}'\nidle_timeout_seconds = 1",
            fake.url()
        ),
    );
    let server = Server::start(&mut crossdex(&scratch, &["serve", "--port", "0"]));
    assert_has(
        &open_stream(&server, &provider).collect::<String>(),
        &["response.failed", "sent nothing for 1 s"],
    );
}

#[test]
fn client_that_leaves_cancels_the_providers_request() {
    let (scratch, (provider, fake)) = (Scratch::default(), live_fake());
    let server = Server::start(&mut serve_command(&scratch, &fake));
    drop(open_stream(&server, &provider));
    // Comments cause no write to the client, so only its closed connection can be what is noticed.
    eventually(
        || provider.send(": waiting\n\n".into()).err(),
        || server.process.stdout(),
    );
}

#[test]
fn signal_lets_open_streams_finish() {
    for signal in [2, 15] {
        let (scratch, (provider, fake)) = (Scratch::default(), live_fake());
        let server = Server::start(&mut serve_command(&scratch, &fake));
        let rest = open_stream(&server, &provider);
        server.process.signal(signal);
        server.process.line_with("stopping");
        assert!(http::try_send(&format!("{}/healthz", server.url), &[], None).is_none());
        provider.send(finish("stop") + DONE).unwrap();
        assert_has(&rest.collect::<String>(), &["response.completed"]);
        server.process.finish().succeeded();
    }
}

#[test]
fn shutdown_timeout_cuts_what_is_left() {
    let (scratch, (provider, fake)) = (Scratch::default(), live_fake());
    let server =
        Server::start(serve_command(&scratch, &fake).args(["--graceful-shutdown-timeout", "50"]));
    let rest = open_stream(&server, &provider);
    server.process.signal(15);
    assert_has(
        &server.process.finish().succeeded().stdout,
        &["cutting the streams"],
    );
    assert!(!rest.collect::<String>().contains("response.completed"));
}
