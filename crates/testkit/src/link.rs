//! A TCP link to a loopback port that can be cut, and that keeps what crossed it.

use std::io::{Cursor, Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::{Arc, Mutex};
use std::thread;

use serde_json::Value;
use tungstenite::WebSocket;
use tungstenite::protocol::Role;

type Recording = Arc<Mutex<Vec<u8>>>;

struct Connection {
    sockets: [TcpStream; 2],
    from_client: Recording,
    from_server: Recording,
}

pub struct Link {
    pub port: u16,
    connections: Arc<Mutex<Vec<Connection>>>,
    faults: Arc<Mutex<Faults>>,
}

#[derive(Default)]
struct Faults {
    is_down: bool,
    last_words: Option<fn(&[u8]) -> bool>,
}

/// The frames of one WebSocket.
pub struct Conversation {
    pub from_client: Vec<Value>,
    pub from_server: Vec<Value>,
}

impl Link {
    pub fn to(target: u16) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let link = Self {
            port: listener.local_addr().unwrap().port(),
            connections: Arc::default(),
            faults: Arc::default(),
        };
        let (connections, faults) = (link.connections.clone(), link.faults.clone());
        thread::spawn(move || {
            for client in listener
                .incoming()
                .flatten()
                .filter(|_| !faults.lock().unwrap().is_down)
            {
                let Ok(server) = TcpStream::connect(("127.0.0.1", target)) else {
                    continue;
                };
                let (from_client, from_server) = (
                    copy(&client, &server, faults.clone()),
                    copy(&server, &client, Arc::default()),
                );
                connections.lock().unwrap().push(Connection {
                    sockets: [client, server],
                    from_client,
                    from_server,
                });
            }
        });
        link
    }

    /// Breaks the connections that are open. New ones are let through.
    pub fn cut(&self) {
        for socket in self
            .connections
            .lock()
            .unwrap()
            .iter()
            .flat_map(|connection| &connection.sockets)
        {
            let _ = socket.shutdown(Shutdown::Both);
        }
    }

    /// While it is down, no connection gets through.
    pub fn set_down(&self, is_down: bool) {
        self.faults.lock().unwrap().is_down = is_down;
        if is_down {
            self.cut();
        }
    }

    /// Once, when all that a client has sent fits, it is delivered and the client hears no more.
    pub fn cut_after(&self, last_words: fn(&[u8]) -> bool) {
        self.faults.lock().unwrap().last_words = Some(last_words);
    }

    pub fn has_cut(&self) -> bool {
        self.faults.lock().unwrap().last_words.is_none()
    }

    pub fn conversations(&self) -> Vec<Conversation> {
        let conversation = |connection: &Connection| Conversation {
            from_client: frames(&connection.from_client, Role::Server),
            from_server: frames(&connection.from_server, Role::Client),
        };
        self.connections
            .lock()
            .unwrap()
            .iter()
            .map(conversation)
            .collect()
    }
}

fn copy(from: &TcpStream, to: &TcpStream, faults: Arc<Mutex<Faults>>) -> Recording {
    let (mut from, mut to, recording) = (
        from.try_clone().unwrap(),
        to.try_clone().unwrap(),
        Recording::default(),
    );
    let kept = recording.clone();
    thread::spawn(move || {
        let mut buffer = [0; 16384];
        let _ = to.set_nodelay(true);
        while let Ok(length @ 1..) = from.read(&mut buffer) {
            kept.lock().unwrap().extend(&buffer[..length]);
            if faults
                .lock()
                .unwrap()
                .last_words
                .take_if(|fits| fits(&kept.lock().unwrap()))
                .is_some()
            {
                let _ = from.shutdown(Shutdown::Both);
            }
            if to.write_all(&buffer[..length]).is_err() {
                break;
            }
        }
        let _ = to.shutdown(Shutdown::Both);
    });
    recording
}

fn frames(recording: &Recording, reader: Role) -> Vec<Value> {
    let bytes = recording.lock().unwrap().clone();
    let head = bytes
        .windows(4)
        .position(|window| window == b"\r\n\r\n")
        .map_or(bytes.len(), |at| at + 4);
    let mut socket = WebSocket::from_partially_read(
        Cursor::new(Vec::new()),
        bytes[head..].to_vec(),
        reader,
        None,
    );
    std::iter::from_fn(|| socket.read().ok())
        .filter_map(|frame| serde_json::from_str(frame.to_text().ok()?).ok())
        .collect()
}
