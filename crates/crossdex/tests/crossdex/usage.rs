//! Usage rows, prices, and the commands and figures made of them.

use crossdex_testkit::chat::{self, DONE, chunk, event, finish};
use crossdex_testkit::native::{Says, Wire};
use crossdex_testkit::programs::codexes;
use crossdex_testkit::responses::{request, user, with};
use crossdex_testkit::{Fake, Process, Reply, Scratch, Value, json};

use crate::{Server, assert_has, crossdex, exec_command, refusal, serve_command};

/// Each reply is of 100 tokens in, 60 of them cached and 30 written to the cache, and 20 out.
fn priced_fake() -> Fake {
    let script = |body: &Value| match body["model"].as_str() {
        Some("broken") => Reply::refusal(400, "bad field, 'input': 'a private prompt'"),
        _ => Reply::Stream(Wire::Anthropic.stream(&Says {
            text: "fine".to_owned(),
            ..Says::default()
        })),
    };
    let per_token = json!({ "prompt": "0.000002", "completion": "0.00001", "input_cache_read": "0.0000002", "input_cache_write": "0.000004" });
    Fake::new(script).listing(json!([
        { "id": "per-token", "pricing": per_token },
        { "id": "per-million", "pricing": { "prompt": "2", "completion": 10 } },
        { "id": "varies", "pricing": { "prompt": "-1", "completion": "-1" } },
    ]))
}

fn usage(scratch: &Scratch, arguments: &[&str]) -> String {
    Process::run(crossdex(scratch, &["usage"]).args(arguments))
        .succeeded()
        .stdout
}

#[test]
fn each_request_leaves_one_row_at_its_price_and_none_of_its_text() {
    let (scratch, fake) = (Scratch::default(), priced_fake());
    scratch.write(
        "home/crossdex/config.toml",
        "models.own.price = { input = 1, output = 5, cached = 0.5 }",
    );
    let server = Server::start(serve_command(&scratch, &fake).args(["--wire", "anthropic"]));
    for model in [
        "per-token",
        "per-token",
        "per-million",
        "varies",
        "own",
        "broken",
        "=SUM(1,\"2\")",
    ] {
        server.ask(&with(
            request([user("a private prompt")]),
            json!({ "model": model }),
        ));
    }
    let figures = [
        "tokens_total{model=\"per-token\",kind=\"cached\"} 120\n",
        "requests_total{model=\"broken\",outcome=\"failed\"} 1\n",
    ];
    assert_has(&server.get("/metrics", &[]).text(), &figures);
    server.process.signal(15);
    server.process.finish().succeeded();
    let expected = [
        "model,requests,failed,input_tokens,cached_tokens,output_tokens,reasoning_tokens,cost_usd,unpriced_requests,estimated_requests",
        "\"'=SUM(1,\"\"2\"\")\",1,0,100,60,20,0,,1,0",
        "broken,1,1,0,0,0,0,,0,0",
        "own,1,0,100,60,20,0,0.00017,0,0",
        "per-million,1,0,100,60,20,0,0.0004,0,0",
        "per-token,2,0,200,120,40,0,0.000704,0,0",
        "varies,1,0,100,60,20,0,,1,0",
    ];
    assert_eq!(
        usage(&scratch, &["--by", "Model", "--csv"])
            .lines()
            .collect::<Vec<_>>(),
        expected
    );
    assert_has(
        &usage(&scratch, &["--by", "thread", "--days", "2"]),
        &["thread-1  7 ", "$0.0013 + unknown"],
    );
    assert!(
        scratch
            .files("home")
            .values()
            .all(|bytes| !String::from_utf8_lossy(bytes).contains("private prompt"))
    );
    scratch.write(
        "home/crossdex/config.toml",
        "models.own.price = { input = -1, output = 5 }",
    );
    assert_has(
        &refusal(&mut crossdex(&scratch, &["usage"])),
        &["line 1", "zero or more"],
    );
}

#[test]
#[ignore = "needs real programs"]
fn run_is_counted_beside_a_host() {
    for (_, codex) in codexes().iter().take(1) {
        let (scratch, fake) = (Scratch::default(), Fake::saying("fine"));
        let _host = Server::start(&mut serve_command(&scratch, &fake));
        Process::run(&mut exec_command(&scratch, &fake, codex, &["hi"])).succeeded();
        let rows: Value =
            serde_json::from_str(&usage(&scratch, &["--json", "--by", "model,thread"])).unwrap();
        assert_eq!(
            (
                &rows[0]["model"],
                &rows[0]["requests"],
                &rows[0]["cost_usd"]
            ),
            (&json!("test-model"), &json!(1), &Value::Null)
        );
        assert_eq!(rows[0]["thread"].as_str().unwrap().len(), 36);
    }
}

#[test]
fn failed_and_cancelled_replies_are_counted_and_estimates_are_marked() {
    let mut open_streams = Vec::new();
    let script = move |body: &Value| match body["model"].as_str().unwrap() {
        "filtered" => {
            Reply::Stream(chunk("So") + &finish("content_filter") + &chat::usage(100_000) + DONE)
        }
        "billed" => {
            let counts =
                json!({ "usage": { "prompt_tokens": 5, "completion_tokens": 5, "cost": 0.25 } });
            Reply::Stream(chunk("So") + &finish("stop") + &event(&counts) + DONE)
        }
        "left" => {
            let (parts, live) = std::sync::mpsc::channel();
            parts.send(chunk("Eight by")).unwrap();
            open_streams.push(parts);
            Reply::Live(live)
        }
        _ => Reply::Stream(chunk("Eight by") + &finish("stop") + DONE),
    };
    let (scratch, fake) = (Scratch::default(), Fake::new(script));
    let server = Server::start(serve_command(&scratch, &fake).args(["--provider", "vllm"]));
    let asking = |model| with(request([user("task")]), json!({ "model": model }));
    for model in ["filtered", "billed", "uncounted"] {
        server.ask(&asking(model));
    }
    server
        .post(&[], &asking("left"))
        .lines()
        .find(|line| line.contains("Eight"));
    let all_rows = || {
        let rows: Vec<Value> =
            serde_json::from_str(&usage(&scratch, &["--json", "--by", "model"])).unwrap();
        (rows.len() == 4).then_some(rows)
    };
    let rows = crossdex_testkit::eventually(all_rows, String::new);
    let figures = rows.iter().map(|row| {
        json!([
            row["model"],
            row["output_tokens"],
            row["cost_usd"],
            row["estimated_requests"]
        ])
    });
    assert_eq!(
        Value::from_iter(figures),
        json!([
            ["billed", 5, 0.25, 0],
            ["filtered", 20, 0.0, 0],
            ["left", 2, 0.0, 1],
            ["uncounted", 2, 0.0, 1]
        ])
    );
    assert_eq!(rows[1]["input_tokens"], 100_000);
}
