//! A client of the app-server protocol that is not the TUI.

use std::net::TcpStream;
use std::time::Duration;

use serde_json::{Value, json};
use tungstenite::client::IntoClientRequest;
use tungstenite::{HandshakeError, Message, WebSocket};

pub struct RpcClient {
    pub socket: WebSocket<TcpStream>,
    /// Frames that no call or wait has taken.
    pub heard: Vec<Value>,
    next_id: u64,
}

impl RpcClient {
    /// The error is the HTTP status.
    pub fn connect(port: u16, token: &str) -> Result<Self, u16> {
        Self::connect_to(port, "", token)
    }

    pub fn connect_to(port: u16, path: &str, token: &str) -> Result<Self, u16> {
        let stream = TcpStream::connect(("127.0.0.1", port)).unwrap();
        stream
            .set_read_timeout(Some(Duration::from_secs(90)))
            .unwrap();
        let mut request = format!("ws://127.0.0.1:{port}{path}")
            .into_client_request()
            .unwrap();
        request
            .headers_mut()
            .insert("authorization", format!("Bearer {token}").parse().unwrap());
        match tungstenite::client(request, stream) {
            Ok((socket, _)) => Ok(Self {
                socket,
                heard: Vec::new(),
                next_id: 0,
            }),
            Err(HandshakeError::Failure(tungstenite::Error::Http(response))) => {
                Err(response.status().as_u16())
            }
            Err(error) => panic!("{error}"),
        }
    }

    pub fn send(&mut self, frame: impl ToString) {
        self.socket.send(Message::text(frame.to_string())).unwrap();
    }

    /// The whole response.
    pub fn ask(&mut self, method: &str, params: Value) -> Value {
        self.next_id += 1;
        let id = self.next_id;
        self.send(json!({ "id": id, "method": method, "params": params }));
        self.until(|frame| frame["id"] == id && frame["method"].is_null())
    }

    #[track_caller]
    pub fn call(&mut self, method: &str, params: Value) -> Value {
        let mut response = self.ask(method, params);
        assert!(response["error"].is_null(), "{method}: {response}");
        response["result"].take()
    }

    pub fn next(&mut self, method: &str) -> Value {
        self.until(|frame| frame["method"] == method)
    }

    pub fn until(&mut self, is_wanted: impl Fn(&Value) -> bool) -> Value {
        if let Some(place) = self.heard.iter().position(&is_wanted) {
            return self.heard.remove(place);
        }
        loop {
            let frame = self
                .socket
                .read()
                .unwrap_or_else(|error| panic!("{error}, after {:#?}", self.heard));
            let frame = serde_json::from_str(frame.to_text().unwrap()).unwrap();
            if is_wanted(&frame) {
                return frame;
            }
            self.heard.push(frame);
        }
    }
}
