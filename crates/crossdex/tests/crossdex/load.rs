//! Many streams, stalled ends and a soak: memory stays bounded, and no descriptor or task is left.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpStream;
use std::sync::mpsc;
use std::time::{Duration, Instant};

use crossdex_testkit::chat::{DONE, chunk, finish, messages, text_of};
use crossdex_testkit::responses::{request, user};
use crossdex_testkit::{Fake, Reply, Scratch, eventually, usually};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use crate::{Server, serve_command};

impl Server {
    fn gauge(&self, name: &str) -> usize {
        self.get("/metrics", &[])
            .lines()
            .find_map(|line| {
                line.strip_prefix(&format!("crossdex_{name} "))?
                    .parse()
                    .ok()
            })
            .unwrap()
    }

    fn open(&self, text: &str) -> impl Iterator<Item = String> + use<> {
        let (mut socket, body) = (
            TcpStream::connect(self.url.trim_start_matches("http://")).unwrap(),
            request([user(text)]).to_string(),
        );
        let head = "POST /responses HTTP/1.1\r\nhost: localhost\r\nconnection: close\r\nx-codex-window-id: 0";
        socket
            .write_all(format!("{head}\r\ncontent-length: {}\r\n\r\n{body}", body.len()).as_bytes())
            .unwrap();
        BufReader::new(socket).lines().map_while(Result::ok)
    }

    /// Checks that no more descriptors and tasks are in use after `work` than before.
    fn leaves_nothing(&self, work: impl FnOnce()) {
        self.get("/models", &[]).text();
        let in_use = || {
            [
                self.gauge("gateway_open_requests"),
                self.gauge("tasks"),
                self.process.descriptors(),
            ]
        };
        let before = in_use();
        work();
        // The store opens its journal's files on first use.
        let is_back =
            |now: [usize; 3]| now[0] == 0 && now[1] <= before[1] && now[2] <= before[2] + 2;
        eventually(
            || is_back(in_use()).then_some(()),
            || format!("{before:?} became {:?}", in_use()),
        );
    }
}

/// It hands each stream to the test.
fn live_fake() -> (Fake, mpsc::Receiver<mpsc::SyncSender<String>>) {
    let (begun, streams) = mpsc::channel();
    let fake = Fake::new(move |_| {
        let (parts, live) = mpsc::sync_channel(2);
        parts.send(chunk("first words")).unwrap();
        begun.send(parts).unwrap();
        Reply::Live(live)
    });
    (fake, streams)
}

#[test]
fn two_thousand_open_streams() {
    let limit = getrlimit(Resource::Nofile);
    setrlimit(
        Resource::Nofile,
        Rlimit {
            current: Some(limit.maximum.unwrap_or(u64::MAX).min(1 << 16)),
            ..limit
        },
    )
    .unwrap();
    let (scratch, (fake, streams)) = (Scratch::default(), live_fake());
    let server = Server::start(&mut serve_command(&scratch, &fake));
    server.leaves_nothing(|| {
        let before = server.process.resident_mb();
        let open = |_| {
            let mut lines = server.open("task");
            assert!(lines.any(|line| line.contains("first words")));
            (lines, streams.recv().unwrap())
        };
        let all: Vec<_> = (0..2000).map(open).collect();
        let grown = server.process.resident_mb() - before;
        println!("2,000 open streams take {grown} MB");
        assert!(
            server.gauge("gateway_open_requests") == 2000 && grown < 300,
            "{grown} MB"
        );
        // Every other client leaves.
        for (mut lines, provider) in all.into_iter().step_by(2) {
            provider.send(finish("stop") + DONE).unwrap();
            assert!(lines.any(|line| line.contains("response.completed")));
        }
    });
}

#[test]
fn client_that_stops_reading_holds_the_provider_back() {
    let (scratch, (fake, streams)) = (Scratch::default(), live_fake());
    let server = Server::start(&mut serve_command(&scratch, &fake));
    server.leaves_nothing(|| {
        let (before, _unread, provider) = (
            server.process.resident_mb(),
            server.open("task"),
            streams.recv().unwrap(),
        );
        let (part, mut sent, mut refusals) = (chunk("x".repeat(1 << 16)), 0, 0);
        while refusals < 200 {
            match provider.try_send(part.clone()) {
                Ok(()) => (sent, refusals) = (sent + part.len(), 0),
                Err(_) => refusals += 1,
            }
            std::thread::sleep(Duration::from_millis(refusals.min(10)));
            assert!(sent < 128 << 20, "the gateway reads on");
        }
        assert!(server.process.resident_mb() < before + 128);
    });
}

#[test]
fn soak_of_answers_refusals_cuts_stalls_and_leavers() {
    let mut stalled = Vec::new();
    let fake = Fake::new(
        move |body| match &*text_of(messages(body).last().unwrap()) {
            "refuse" => Reply::refusal(401, "no"),
            "cut" => Reply::Stream(chunk("first words")),
            "stall" => {
                let (parts, live) = mpsc::channel();
                parts.send(chunk("first words")).unwrap();
                stalled.push(parts);
                stalled.drain(..stalled.len().saturating_sub(50));
                Reply::Live(live)
            }
            _ => Reply::text("first words"),
        },
    );
    let (scratch, mut random) = (Scratch::default(), fastrand::Rng::with_seed(1));
    let server = Server::start(&mut serve_command(&scratch, &fake));
    let cases = [
        ("answer", "response.completed"),
        ("refuse", "response.failed"),
        ("cut", "response.failed"),
        ("stall", "first words"),
    ];
    let mut one = || {
        let (text, ending) = random.choice(cases).unwrap();
        assert!(
            server.open(text).any(|line| line.contains(ending)),
            "{text}"
        );
        std::thread::sleep(Duration::from_millis(5));
    };
    server.leaves_nothing(|| {
        (0..200).for_each(|_| one());
        let (warm, began) = (server.process.resident_mb(), Instant::now());
        let count = std::iter::repeat_with(one)
            .take_while(|()| began.elapsed().as_secs() < usually(3, 600))
            .count();
        let last = server.process.resident_mb();
        println!("{count} requests took memory from {warm} to {last} MB");
        assert!(last < warm + 16);
    });
}
