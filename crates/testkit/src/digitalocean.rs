//! A host that behaves as DigitalOcean's is described: native ids in frames, no frames on replay,
//! delivery at least once, ids in no order, and a bounded window. The test plays its agent.

use std::collections::HashMap;
use std::io::{self, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::{Arc, Mutex, MutexGuard};
use std::thread;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::{Value, json};

use crate::{Received, eventually};

const WINDOW: usize = 6;

#[derive(Default)]
struct State {
    kind: String,
    events: Vec<Value>,
    streams: Vec<(TcpStream, bool)>,
    received: Vec<Received>,
    runs: usize,
    loses_next_reply: bool,
}

pub struct DigitalOcean {
    pub port: u16,
    state: Arc<Mutex<State>>,
}

pub fn decoded(source_raw: &Value) -> Value {
    serde_json::from_slice(&STANDARD.decode(source_raw.as_str().unwrap()).unwrap()).unwrap()
}

impl DigitalOcean {
    pub const SESSION: &str = "0e0e0e0e-0000-4000-8000-000000000001";
    pub const TOKEN: &str = "dop_v1_test";

    /// It has one session, named `cloud`. Its runs are `run-1`, `run-2` and so on.
    pub fn new(agent_kind: &str) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let state = Arc::new(Mutex::new(State {
            kind: agent_kind.to_owned(),
            ..State::default()
        }));
        let host = Self {
            port: listener.local_addr().unwrap().port(),
            state: state.clone(),
        };
        thread::spawn(move || {
            for socket in listener.incoming().flatten() {
                let state = state.clone();
                thread::spawn(move || {
                    let received = crate::fake::read(&socket)?;
                    state.lock().unwrap().serve(socket, received)
                });
            }
        });
        host
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }

    pub fn emit(&self, run: &str, kind: &str, data: Value, frame: Option<Value>) {
        let mut state = self.state();
        let id = format!(
            "{:08x}",
            (state.events.len() as u32 + 1).wrapping_mul(2_654_435_761)
        );
        let mut event = json!({
            "event_id": id, "session_id": Self::SESSION, "run_id": run, "tenant_id": "1", "seq": 1,
            "timestamp": "2026-01-01T00:00:00.123456789Z", "type": kind, "data": data,
        });
        frame
            .iter()
            .for_each(|frame| event["source_event_type"] = frame["method"].clone());
        state.events.push(event.clone());
        for (stream, wants_frames) in &mut state.streams {
            let mut live = event.clone();
            if let Some(frame) = frame.as_ref().filter(|_| *wants_frames) {
                live["source_raw"] = json!(STANDARD.encode(format!("{frame}\n")));
            }
            let _ = send(stream, &[live, event.clone()]);
        }
    }

    /// Ends the live streams, and runs `meanwhile` before any can come back.
    pub fn cut(&self, meanwhile: impl FnOnce()) {
        let streams = std::mem::take(&mut self.state().streams);
        meanwhile();
        streams
            .iter()
            .for_each(|(stream, _)| drop(stream.shutdown(Shutdown::Both)));
        self.wait_for_a_stream();
    }

    pub fn wait_for_a_stream(&self) {
        eventually(
            || (!self.state().streams.is_empty()).then_some(()),
            || "no live stream".to_owned(),
        );
    }

    /// The next input is taken, and its connection dropped.
    pub fn lose_next_reply(&self) {
        self.state().loses_next_reply = true;
    }

    /// The requests whose line holds `part`, once there are `count`.
    pub fn requests(&self, part: &str, count: usize) -> Vec<Received> {
        let found = || {
            self.state()
                .received
                .iter()
                .filter(|received| received.line.contains(part))
                .cloned()
                .collect::<Vec<_>>()
        };
        eventually(
            || Some(found()).filter(|found| found.len() >= count),
            || format!("{:#?}", self.state().received),
        )
    }
}

fn send(stream: &mut TcpStream, events: &[Value]) -> io::Result<()> {
    events.iter().try_for_each(|event| {
        write!(
            stream,
            "event: {}\ndata: {event}\n\n",
            event["type"].as_str().unwrap()
        )
    })
}

impl State {
    fn serve(&mut self, mut socket: TcpStream, received: Received) -> io::Result<()> {
        self.received.push(received.clone());
        let (line, query) = received
            .line
            .split_once('?')
            .unwrap_or((&received.line, ""));
        let query: HashMap<_, _> = query
            .split('&')
            .filter_map(|pair| pair.split_once('='))
            .collect();
        let session = json!({
            "session_id": DigitalOcean::SESSION, "name": "cloud", "agent_kind": self.kind, "status": "SESSION_STATUS_DETACHED",
            "created_at": "2026-01-01T00:00:00Z", "last_event_at": "2026-01-01T00:00:00Z", "team_id": 1,
        });
        let route = line
            .replace("/v2/harness-runtime/sessions", "")
            .replace(DigitalOcean::SESSION, "ID");
        let (status, body) = match &*route {
            _ if received.headers.get("authorization")
                != Some(&format!("Bearer {}", DigitalOcean::TOKEN)) =>
            {
                (
                    401,
                    json!({ "id": "unauthorized", "message": "Unable to authenticate you" }),
                )
            }
            "GET " => (200, json!({ "sessions": [session], "next_page_token": "" })),
            "GET /ID" => (200, json!({ "session": session })),
            "GET /ID/events" => return self.stream(socket, &query),
            "POST /ID/input" => {
                self.runs += 1;
                if std::mem::take(&mut self.loses_next_reply) {
                    return Ok(());
                }
                (200, json!({ "run_id": format!("run-{}", self.runs) }))
            }
            "POST /ID/cancel" => (200, json!({ "outcome": "unsupported" })),
            route if route == "POST /ID/request" || route.starts_with("POST /ID/hitl/") => {
                (200, json!({}))
            }
            _ => (
                404,
                json!({ "error": { "code": 404, "message": "no such route" } }),
            ),
        };
        write!(
            socket,
            "HTTP/1.1 {status} X\r\nconnection: close\r\n\r\n{body}"
        )
    }

    fn stream(&mut self, mut socket: TcpStream, query: &HashMap<&str, &str>) -> io::Result<()> {
        socket.write_all(
            b"HTTP/1.1 200 OK\r\nconnection: close\r\ncontent-type: text/event-stream\r\n\r\n",
        )?;
        send(
            &mut socket,
            &[json!({ "type": "stream.state", "data": { "state": "catching_up" } })],
        )?;
        let is_live = !query.contains_key("replay_only");
        let place = |name| {
            self.events
                .iter()
                .position(|event| query.get(name).is_some_and(|id| event["event_id"] == *id))
        };
        let end = place("before").unwrap_or(self.events.len());
        // The cursor's own event comes again.
        let start = place(if is_live { "cursor" } else { "replay_from" })
            .unwrap_or(end.saturating_sub(WINDOW));
        send(&mut socket, &self.events[start..end])?;
        self.streams
            .extend(is_live.then(|| (socket, query.contains_key("include_raw"))));
        Ok(())
    }
}
