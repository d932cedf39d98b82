//! A blocking HTTP client that ignores proxy variables.

use std::io::{BufRead, BufReader};
use std::time::Duration;

use serde_json::Value;
use ureq::Agent;
use ureq::http::Request;

pub struct Response(ureq::http::Response<ureq::Body>);

/// A POST if there is a body.
pub fn send(url: &str, headers: &[(&str, &str)], body: Option<&str>) -> Response {
    try_send(url, headers, body).unwrap_or_else(|| panic!("no answer from {url}"))
}

pub fn try_send(url: &str, headers: &[(&str, &str)], body: Option<&str>) -> Option<Response> {
    request(
        if body.is_some() { "POST" } else { "GET" },
        url,
        headers,
        body.map(str::as_bytes),
    )
}

pub fn request(
    method: &str,
    url: &str,
    headers: &[(&str, &str)],
    body: Option<&[u8]>,
) -> Option<Response> {
    let agent: Agent = Agent::config_builder()
        .proxy(None)
        .http_status_as_error(false)
        .timeout_global(Some(Duration::from_secs(90)))
        .build()
        .into();
    let request = headers.iter().fold(
        Request::builder().method(method).uri(url),
        |request, (name, value)| request.header(*name, *value),
    );
    match body {
        Some(body) => agent.run(request.body(body).unwrap()),
        None => agent.run(request.body(()).unwrap()),
    }
    .ok()
    .map(Response)
}

impl Response {
    pub fn status(&self) -> u16 {
        self.0.status().as_u16()
    }

    pub fn header(&self, name: &str) -> Option<&str> {
        self.0.headers().get(name)?.to_str().ok()
    }

    pub fn text(self) -> String {
        self.0.into_body().read_to_string().unwrap()
    }

    pub fn bytes(self) -> Vec<u8> {
        self.0.into_body().read_to_vec().unwrap()
    }

    pub fn json(self) -> Value {
        serde_json::from_str(&self.text()).unwrap()
    }

    pub fn lines(self) -> impl Iterator<Item = String> {
        BufReader::new(self.0.into_body().into_reader())
            .lines()
            .map_while(Result::ok)
    }
}
