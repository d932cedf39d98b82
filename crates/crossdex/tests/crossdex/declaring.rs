//! What a program is told of a request that could not be carried whole.

use crossdex_testkit::{Fake, Scratch, Value, assert_has, http, json};

use crate::{Server, serve_command};

fn message(server: &Server, member: &str, value: Value) -> http::Response {
    let mut body = json!({
        "model": "test-model",
        "max_tokens": 99,
        "messages": [{ "role": "user", "content": "hello" }],
    });
    body[member] = value;
    let url = format!("{}/v1/messages", server.url);
    http::send(&url, &[], Some(&body.to_string()))
}

#[test]
fn a_hint_is_declared_in_the_header_and_the_row_and_a_demand_is_refused() {
    let (scratch, fake) = (Scratch::default(), Fake::saying("fine"));
    let server = Server::start(&mut serve_command(&scratch, &fake));

    let whole = message(&server, "temperature", json!(0.5));
    assert_eq!(whole.header("x-crossdex-changed"), None);
    assert_has(&whole.text(), &["fine"]);

    let hinted = message(&server, "top_k", json!(5));
    assert_eq!(hinted.header("x-crossdex-changed"), Some("top_k"));
    assert_has(&hinted.text(), &["fine"]);

    let refused = message(&server, "inference_geo", json!("us"));
    assert_eq!(refused.status(), 400);
    let error = refused.json()["error"].take();
    assert_eq!(error["type"], "invalid_request_error");
    assert_has(&error.to_string(), &["`inference_geo`"]);
    assert_eq!(fake.requests().len(), 2);

    server.process.signal(15);
    server.process.finish().succeeded();
    let store = rusqlite::Connection::open(scratch.path("home/crossdex/sessions.db")).unwrap();
    let declaring = "SELECT count(*) FROM requests WHERE repairs LIKE '%changed: top_k%'";
    assert_eq!(store.query_row(declaring, [], |row| row.get(0)), Ok(1));
}
