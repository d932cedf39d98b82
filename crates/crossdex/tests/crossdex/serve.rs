//! Routes, settings and logs of `crossdex serve`.

use crossdex_testkit::responses::user;
use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};

use crossdex_testkit::responses::{image, message, request, with};
use crossdex_testkit::{Answer, Fake, Reply, Scratch, Terminal, Value, free_port, http, json};

use crate::{AS_CODEX, KEY, Server, assert_has, crossdex, refusal, serve_command, task};

#[test]
fn routes_are_there_with_and_without_v1() {
    let (scratch, fake) = (Scratch::default(), Fake::saying("fine"));
    let server = Server::start(&mut serve_command(&scratch, &fake));
    for prefix in ["", "/v1"] {
        let response = http::send(
            &format!("{}{prefix}/responses", server.url),
            &[],
            Some(&task().to_string()),
        );
        assert_eq!(
            (
                response.header("x-reasoning-included"),
                response.header("content-type")
            ),
            (Some("true"), Some("text/event-stream"))
        );
        assert_eq!(Answer::parse(&response.text()).text(), "fine");
        assert_eq!(
            server
                .get(&format!("{prefix}/models?client_version=1"), &[])
                .json()["data"][0]["id"],
            "test-model"
        );
    }
    assert_eq!(server.get("/healthz", &[]).status(), 200);
    assert_eq!(
        server
            .get("/v1/responses", &[("upgrade", "websocket")])
            .status(),
        426
    );
    for response in [
        server.get("/nowhere", &[]),
        http::send(&format!("{}/models", server.url), &[], Some("")),
    ] {
        assert_eq!(
            (response.status(), &response.json()["error"]["code"]),
            (404, &json!("not_found"))
        );
    }
}

#[test]
fn variables_configure_it_and_flags_beat_them() {
    let (scratch, fake, port) = (Scratch::default(), Fake::saying("fine"), free_port());
    let models = scratch.write("models.jsonc", r#"{"models":[{"slug":"mine"}]}"#);
    let with_variables = |arguments| {
        let mut command = crossdex(&scratch, arguments);
        command
            .env("PORT", format!(" {port} "))
            .env("HOST", "127.0.0.1")
            .env("BASE_URL", fake.url() + "/")
            .env("API_KEY", KEY);
        Server::start(command.env("MODELS_PATH", &models).env("LOG_LEVEL", "INFO"))
    };
    let server = with_variables(&["serve"]);
    assert_eq!(server.url, format!("http://127.0.0.1:{port}"));
    assert_eq!(
        server.get("/models", &[]).json()["models"][0]["slug"],
        "mine"
    );
    server
        .post(&[("authorization", "Bearer the-clients-own")], &task())
        .text();
    assert!(
        fake.received()
            .iter()
            .all(|received| received.headers["authorization"] == format!("Bearer {KEY}"))
    );
    assert_ne!(
        with_variables(&["serve", "--port", "0", "--store", "second.db"]).url,
        server.url
    );
}

#[test]
fn mistakes_stop_it_with_one_line() {
    let (scratch, fake) = (Scratch::default(), Fake::saying("fine"));
    assert_has(
        &refusal(&mut crossdex(&scratch, &["serve", "--model", "m"])),
        &["no provider", "--base-url"],
    );
    assert_has(
        &refusal(crossdex(&scratch, &["serve"]).env("BASE_URL", "localhost:8080")),
        &["BASE_URL", "http://"],
    );
    let busy = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = busy.local_addr().unwrap().port().to_string();
    assert_has(
        &refusal(&mut crossdex(
            &scratch,
            &["serve", "--base-url", &fake.url(), "--port", &port],
        )),
        &[&port, "in use", "--port"],
    );
}

#[test]
fn logs_are_json_lines_that_show_chunks_at_debug_and_never_the_key() {
    let mut replies = [
        Reply::text("first words"),
        Reply::refusal(401, &format!("Incorrect key {KEY}")),
    ]
    .into_iter();
    let (scratch, fake) = (
        Scratch::default(),
        Fake::new(move |_| replies.next().unwrap()),
    );
    let server = Server::start(
        serve_command(&scratch, &fake)
            .args(["--log-level", "debug"])
            .env("API_KEY", KEY),
    );
    server.ask(&task());
    assert_eq!(server.ask(&task()).error_message(), "Incorrect key [key]");
    assert_has(
        &server.process.line_with("upstream chunk"),
        &["first words"],
    );
    server.process.line_with("request failed");
    for line in server.process.stdout().lines() {
        let entry: Value = serde_json::from_str(line).unwrap();
        assert!(
            ["timestamp", "level", "name", "message"]
                .iter()
                .all(|key| entry[key].is_string())
                && !line.contains(KEY),
            "{line}"
        );
    }
}

#[test]
fn logs_on_a_terminal_are_text_without_the_providers_escape_codes() {
    let (scratch, port) = (Scratch::default(), free_port().to_string());
    let fake = Fake::new(|_| Reply::refusal(400, "no\u{1b}[2J way"));
    let terminal = Terminal::spawn(&crossdex(
        &scratch,
        &["serve", "--port", &port, "--base-url", &fake.url()],
    ));
    terminal.see("info  server: listening on");
    http::send(
        &format!("http://127.0.0.1:{port}/responses"),
        &[],
        Some(&task().to_string()),
    );
    terminal.see("request failed: no [2J way");
}

#[test]
fn codex_gets_errors_as_events_and_other_clients_as_statuses() {
    let limit = |_: &Value| Reply::Json {
        status: 429,
        headers: vec![("retry-after", "2".into())],
        body: json!({ "error": { "message": "Slow down" } }),
    };
    let (scratch, fake) = (Scratch::default(), Fake::new(limit));
    let server = Server::start(&mut serve_command(&scratch, &fake));
    assert_eq!(
        server.ask(&task()).error_message(),
        "Please try again in 2s. Slow down"
    );
    let response = server.post(&[("user-agent", "codex_exec/1")], &task());
    assert_eq!(
        (response.status(), response.header("retry-after")),
        (429, Some("2"))
    );
    assert_eq!(response.json()["error"]["message"], "Slow down");
}

#[test]
fn reply_comes_whole_unless_a_stream_is_asked_for() {
    let (scratch, fake) = (Scratch::default(), Fake::saying("fine"));
    let response = Server::start(&mut serve_command(&scratch, &fake))
        .post(&[], &json!({ "model": "test-model", "input": "hi" }))
        .json();
    assert_eq!(
        (
            &response["status"],
            &response["output"][0]["content"][0]["text"]
        ),
        (&json!("completed"), &json!("fine"))
    );
}

#[test]
fn bad_requests_are_refused_clearly() {
    let (scratch, fake) = (Scratch::default(), Fake::saying("fine"));
    let server = Server::start(&mut serve_command(&scratch, &fake));
    for (request, cause) in [
        (json!("text"), "a JSON object"),
        (json!({ "input": "hi" }), "`model` is missing"),
    ] {
        let response = server.post(&[AS_CODEX], &request);
        assert_eq!(response.status(), 400);
        assert_has(&response.text(), &[cause]);
    }
    let (mut socket, mut answer) = (
        TcpStream::connect(server.url.trim_start_matches("http://")).unwrap(),
        String::new(),
    );
    socket
        .write_all(
            b"POST /responses HTTP/1.1\r\nhost: localhost\r\ncontent-length: 300000000\r\n\r\n",
        )
        .unwrap();
    socket.read_to_string(&mut answer).unwrap();
    assert_has(&answer, &["413", "256 MiB"]);
    assert_eq!(fake.requests().len(), 0);
}

#[test]
fn quirk_is_learned_per_model_and_its_config_line_works() {
    let picky = |body: &Value| match body.get("stream_options") {
        // A refusal may come inside a 200.
        Some(_) => Reply::Stream(crossdex_testkit::chat::event(
            &json!({ "error": { "code": 400, "message": "Unknown parameter: stream_options" } }),
        )),
        None => Reply::text("fine"),
    };
    let (scratch, fake) = (Scratch::default(), Fake::new(picky));
    let server = Server::start(&mut serve_command(&scratch, &fake));
    for (model, requests) in [("test-model", 2), ("test-model", 3), ("other", 5)] {
        assert_eq!(
            (
                server.ask(&with(task(), json!({ "model": model }))).text(),
                fake.requests().len()
            ),
            ("fine".into(), requests)
        );
    }
    assert_has(
        &server.process.line_with("test-model needs"),
        &[r#"quirks = [\"no_stream_options\"] under [models.\"test-model\"]"#],
    );
    assert_eq!(
        server.process.stdout().matches("test-model needs").count(),
        1
    );
    scratch.write(
        "home/crossdex/config.toml",
        "[models.\"test-model\"]\nquirks = [\"no_stream_options\"]",
    );
    drop(server);
    Server::start(&mut serve_command(&scratch, &fake)).ask(&task());
    assert_eq!(fake.requests().len(), 6);
}

#[test]
fn failed_cure_and_corrupt_image_teach_nothing() {
    let script = |body: &Value| match body.to_string() {
        text if text.contains("hopeless") => Reply::refusal(400, "stream_options"),
        text if text.contains("base64,corrupt") => Reply::refusal(400, "Invalid image data"),
        _ => Reply::text("fine"),
    };
    let (scratch, fake) = (Scratch::default(), Fake::new(script));
    let server = Server::start(&mut serve_command(&scratch, &fake));
    let showing = |image| request([message("user", json!([image]))]);
    let corrupt = with(
        image(),
        json!({ "image_url": "data:image/png;base64,corrupt" }),
    );
    let requests = [
        showing(image()),
        request([user("hopeless")]),
        showing(corrupt),
        showing(image()),
    ];
    assert_eq!(
        requests.map(|request| server.ask(&request).outcome().to_owned()),
        ["completed", "invalid_prompt", "completed", "completed"]
    );
    assert_eq!(fake.requests().last(), fake.requests().first());
}

#[test]
fn sampling_fault_is_retried_once() {
    let (scratch, fake) = (
        Scratch::default(),
        Fake::new(|_| Reply::refusal(400, "tool_use_failed")),
    );
    assert_eq!(
        Server::start(&mut serve_command(&scratch, &fake))
            .ask(&task())
            .outcome(),
        "server_error"
    );
    assert_eq!(fake.requests().len(), 2);
}

#[test]
fn there_is_no_default_upstream() {
    let scratch = Scratch::default();
    let server =
        Server::start(crossdex(&scratch, &["serve", "--port", "0"]).env("OPENAI_API_KEY", KEY));
    let response = server.post(&[], &task());
    assert_eq!(
        (response.status(), scratch.outside.received().len()),
        (503, 0)
    );
    assert_has(&response.text(), &["no provider", "--base-url"]);
}

#[test]
fn gateway_works_where_nothing_can_be_stored() {
    let (scratch, fake) = (Scratch::default(), Fake::saying("fine"));
    let server =
        Server::start(serve_command(&scratch, &fake).env("CROSSDEX_HOME", "/proc/nowhere"));
    assert_eq!(server.ask(&task()).text(), "fine");
    server.process.line_with("serving no sessions");
}
