//! A scripted provider of any wire, on loopback, as strict as real ones.

use std::collections::HashMap;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::mpsc::Receiver;
use std::sync::{Arc, Mutex};
use std::thread;

use serde_json::{Value, json};

use crate::chat;
use crate::native::Wire;

#[derive(Clone, Debug)]
pub struct Received {
    /// The method and the target, as in `GET /v1/models`.
    pub line: String,
    pub headers: HashMap<String, String>,
    pub body: Value,
}

pub enum Reply {
    Stream(String),
    /// Parts as the test sends them, until it drops the sender. The sender fails once the gateway
    /// has hung up.
    Live(Receiver<String>),
    Json {
        status: u16,
        headers: Vec<(&'static str, String)>,
        body: Value,
    },
}

impl Reply {
    pub fn text(text: &str) -> Self {
        Self::Stream(chat::stream([text]))
    }

    pub fn refusal(status: u16, message: &str) -> Self {
        Self::Json {
            status,
            headers: Vec::new(),
            body: json!({ "error": { "message": message } }),
        }
    }
}

type Script = Box<dyn FnMut(&Value) -> Reply + Send>;

/// Finds the first rule that a request breaks.
pub type Rules = fn(Wire, &Received) -> Option<&'static str>;

struct State {
    script: Script,
    pages: HashMap<String, (u16, Value)>,
    received: Vec<Received>,
    broken_rules: Vec<&'static str>,
    rules: Rules,
    /// Sent with every stream.
    headers: String,
    token: Option<String>,
}

pub struct Fake {
    pub port: u16,
    state: Arc<Mutex<State>>,
}

impl Fake {
    /// It lists `test-model`, with a window of 200,000 tokens.
    pub fn new(script: impl FnMut(&Value) -> Reply + Send + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let state = Arc::new(Mutex::new(State {
            script: Box::new(script),
            pages: HashMap::new(),
            received: Vec::new(),
            broken_rules: Vec::new(),
            rules: |wire, received| wire.broken_rule(&received.body),
            headers: String::new(),
            token: None,
        }));
        let fake = Self {
            port: listener.local_addr().unwrap().port(),
            state: state.clone(),
        };
        thread::spawn(move || {
            for socket in listener.incoming().flatten() {
                let state = state.clone();
                thread::spawn(move || serve(&socket, &state));
            }
        });
        fake.listing(json!([{ "id": "test-model", "context_length": 200_000 }]))
    }

    pub fn saying(text: &'static str) -> Self {
        Self::new(move |_| Reply::text(text))
    }

    #[must_use]
    pub fn listing(self, models: Value) -> Self {
        self.page(
            "/v1/models",
            200,
            json!({ "object": "list", "data": models }),
        )
    }

    #[must_use]
    pub fn page(self, path: &str, status: u16, body: Value) -> Self {
        self.state
            .lock()
            .unwrap()
            .pages
            .insert(path.to_owned(), (status, body));
        self
    }

    /// As OpenAI's own Responses endpoint does.
    #[must_use]
    pub fn taking_anything(self) -> Self {
        self.with_rules(|_, _| None)
    }

    /// In place of the wire's usual ones.
    #[must_use]
    pub fn with_rules(self, rules: Rules) -> Self {
        self.state.lock().unwrap().rules = rules;
        self
    }

    #[must_use]
    pub fn with_header(self, name: &str, value: &str) -> Self {
        self.state.lock().unwrap().headers += &format!("{name}: {value}\r\n");
        self
    }

    pub fn url(&self) -> String {
        format!("http://127.0.0.1:{}/v1", self.port)
    }

    /// From now on it refuses every request whose `Authorization` holds another token.
    pub fn demand_token(&self, token: &str) {
        self.state.lock().unwrap().token = Some(format!("Bearer {token}"));
    }

    pub fn received(&self) -> Vec<Received> {
        self.state.lock().unwrap().received.clone()
    }

    /// Those since the last call, for a test that makes too many to keep.
    pub fn take_requests(&self) -> Vec<Value> {
        let received = std::mem::take(&mut self.state.lock().unwrap().received);
        self.bodies_of(received)
    }

    /// The bodies of the requests for a reply, none of which may have broken a rule.
    pub fn requests(&self) -> Vec<Value> {
        self.bodies_of(self.received())
    }

    fn bodies_of(&self, received: Vec<Received>) -> Vec<Value> {
        assert_eq!(self.state.lock().unwrap().broken_rules.clone(), [""; 0]);
        received
            .into_iter()
            .map(|received| received.body)
            .filter(|body| {
                ["messages", "contents", "input"]
                    .iter()
                    .any(|history| body[history].is_array())
            })
            .collect()
    }
}

fn serve(mut socket: &TcpStream, state: &Mutex<State>) -> io::Result<()> {
    socket.set_nodelay(true)?;
    let reply = answer(read(socket)?, &mut state.lock().unwrap());
    let parts: Box<dyn Iterator<Item = String>> = match reply {
        Reply::Stream(stream) => Box::new(std::iter::once(stream)),
        Reply::Live(parts) => Box::new(parts.into_iter()),
        Reply::Json {
            status,
            headers,
            body,
        } => {
            let (headers, body) = (
                headers.iter().fold(String::new(), |all, (name, value)| {
                    all + name + ": " + value + "\r\n"
                }),
                body.to_string(),
            );
            return write!(
                socket,
                "HTTP/1.1 {status} X\r\nconnection: close\r\n{headers}content-length: {}\r\n\r\n{body}",
                body.len()
            );
        }
    };
    let headers = state.lock().unwrap().headers.clone();
    socket.write_all(format!("HTTP/1.1 200 OK\r\n{headers}connection: close\r\ncontent-type: text/event-stream\r\ntransfer-encoding: chunked\r\n\r\n").as_bytes())?;
    for part in parts {
        socket.write_all(format!("{:x}\r\n{part}\r\n", part.len()).as_bytes())?;
    }
    socket.write_all(b"0\r\n\r\n")
}

pub(crate) fn read(socket: &TcpStream) -> io::Result<Received> {
    let mut reader = BufReader::new(socket);
    let head: Vec<String> = reader
        .by_ref()
        .lines()
        .map_while(Result::ok)
        .take_while(|line| !line.is_empty())
        .collect();
    let line = head
        .first()
        .and_then(|line| line.rsplit_once(' '))
        .ok_or(io::ErrorKind::UnexpectedEof)?
        .0
        .to_owned();
    let headers: HashMap<_, _> = head
        .iter()
        .filter_map(|line| line.split_once(": "))
        .map(|(name, value)| (name.to_lowercase(), value.to_owned()))
        .collect();
    let mut body = vec![
        0;
        headers
            .get("content-length")
            .map_or(0, |length| length.parse().unwrap())
    ];
    reader.read_exact(&mut body)?;
    Ok(Received {
        line,
        headers,
        body: serde_json::from_slice(&body).unwrap_or_default(),
    })
}

fn answer(received: Received, state: &mut State) -> Reply {
    state.received.push(received.clone());
    let given = received.headers.get("authorization");
    if state.token.is_some() && given != state.token.as_ref() {
        return Reply::refusal(401, &format!("{given:?} has expired"));
    }
    // As a proxy, it is sent whole URLs.
    let target = received.line.split(' ').nth(1).unwrap_or_default();
    let path = target
        .strip_prefix("http://")
        .and_then(|rest| Some(&rest[rest.find('/')?..]))
        .unwrap_or(target);
    let path = path.split('?').next().unwrap_or(path);
    let wire = Wire::of_path(path).filter(|_| {
        received
            .body
            .as_object()
            .is_some_and(|body| !body.is_empty())
    });
    let broken_rule = wire.and_then(|wire| (state.rules)(wire, &received));
    match (
        state.pages.get(target).or(state.pages.get(path)),
        broken_rule,
    ) {
        (Some((status, body)), _) => Reply::Json {
            status: *status,
            headers: Vec::new(),
            body: body.clone(),
        },
        _ if path.starts_with("/v1beta/models/") => (state.script)(&received.body),
        _ if Wire::of_path(path).is_none() => Reply::refusal(404, "not found"),
        _ if wire.is_none() || path.contains("/models/") != received.body["model"].is_null() => {
            Reply::refusal(400, "a model is required")
        }
        (_, Some(rule)) => {
            state.broken_rules.push(rule);
            Reply::refusal(400, rule)
        }
        (_, None) => (state.script)(&received.body),
    }
}
