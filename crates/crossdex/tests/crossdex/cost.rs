//! What replies cost, and how cost limits hold. The expected costs are worked out from the makers' list prices.

use std::sync::mpsc::channel;

use crossdex_testkit::chat::{DONE, chunk, event, finish};
use crossdex_testkit::{Fake, Process, Reply, Scratch, Value, assert_has, eventually, json};

use crate::{KEY, Server, crossdex};

const VERTEX: &str = "/v1/projects/p/locations/us-east5";

fn events(events: &[Value]) -> String {
    events.iter().map(event).collect()
}

fn merged(mut base: Value, more: Value) -> Value {
    base.as_object_mut()
        .unwrap()
        .extend(more.as_object().unwrap().clone());
    base
}

/// Each of these replies has 100,000 tokens in and 10,000 out, unless it says otherwise.
fn openai(items: &[Value], members: Value) -> String {
    let message = json!({ "type": "message", "id": "m", "role": "assistant", "content": [{ "type": "output_text", "text": "fine" }] });
    let usage = json!({ "input_tokens": 100_000, "output_tokens": 10_000 });
    let response = merged(
        json!({ "id": "r", "status": "completed", "output": [], "usage": usage }),
        members,
    );
    let done = |item| json!({ "type": "response.output_item.done", "item": item });
    let all = items.iter().chain([&message]).map(done);
    events(&Vec::from_iter(all.chain([
        json!({ "type": "response.completed", "response": response }),
    ])))
}

fn claude(usage: Value) -> String {
    let usage = merged(
        json!({ "input_tokens": 100_000, "output_tokens": 10_000, "service_tier": "standard" }),
        usage,
    );
    events(&[
        json!({ "type": "message_start", "message": { "usage": usage } }),
        json!({ "type": "content_block_start", "index": 0, "content_block": { "type": "text", "text": "fine" } }),
        json!({ "type": "message_delta", "delta": { "stop_reason": "end_turn" }, "usage": { "output_tokens": usage["output_tokens"] } }),
        json!({ "type": "message_stop" }),
    ])
}

fn gemini(queries: &[&str], usage: Value) -> String {
    let usage = merged(
        json!({ "promptTokenCount": 100_000, "candidatesTokenCount": 10_000 }),
        usage,
    );
    let candidate = json!({ "content": { "parts": [{ "text": "fine" }] }, "finishReason": "STOP", "groundingMetadata": { "webSearchQueries": queries } });
    event(&json!({ "candidates": [candidate], "usageMetadata": usage }))
}

fn chat(tier: &str, usage: Value) -> String {
    let usage = merged(
        json!({ "prompt_tokens": 100_000, "completion_tokens": 10_000 }),
        usage,
    );
    chunk("fine")
        + &finish("stop")
        + &event(&json!({ "usage": usage, "service_tier": tier }))
        + DONE
}

fn serve(scratch: &Scratch, provider: &str, fake: &Fake, more: &str) -> Server {
    let path = if provider == "vertex" { VERTEX } else { "/v1" };
    let url = format!("http://127.0.0.1:{}{path}", fake.port);
    let config = format!("[providers.{provider}]\nbase_url = '{url}'\napi_key_env = 'KEY'\n{more}");
    scratch.write("home/crossdex/config.toml", config);
    Server::start(crossdex(scratch, &["serve", "--port", "0"]).env("KEY", KEY))
}

fn replying(stream: String) -> Fake {
    Fake::new(move |_| Reply::Stream(stream.clone())).taking_anything()
}

fn asking(model: &str) -> Value {
    json!({ "model": model, "stream": true, "input": [{ "role": "user", "content": "hello" }] })
}

fn usage(scratch: &Scratch) -> Value {
    let report = Process::run(&mut crossdex(scratch, &["usage", "--json"])).succeeded();
    report.stdout.parse::<Value>().unwrap()[0].clone()
}

/// The usage of one request that gets this reply.
fn usage_of(name: &str, stream: String) -> Value {
    let (provider, model) = name.split_once('/').unwrap();
    let (scratch, fake) = (Scratch::default(), replying(stream));
    let server = serve(&scratch, provider, &fake, "");
    assert_has(&server.post(&[], &asking(model)).text(), &["fine"]);
    server.process.signal(15);
    server.process.finish().succeeded();
    usage(&scratch)
}

fn check_prices(cases: impl IntoIterator<Item = (&'static str, String, f64)>) {
    for (number, (model, stream, dollars)) in cases.into_iter().enumerate() {
        let usage = usage_of(model, stream);
        assert!(
            (usage["cost_usd"].as_f64().unwrap() - dollars).abs() < 1e-6,
            "case {number}: {usage}"
        );
        assert_eq!(usage["estimated_requests"], 0, "case {number}");
    }
}

#[test]
fn all_that_openais_reply_states_is_priced() {
    let on_tier = |tier: &str| openai(&[], json!({ "service_tier": tier }));
    let search = |action: &str| json!({ "type": "web_search_call", "id": "s", "status": "completed", "action": { "type": action } });
    let searches = [search("search"), search("open_page"), search("search")];
    let for_12_hours = json!({ "cache_write_tokens": 100_000, "cache_write_tokens_details": { "ttl_12h_tokens": 100_000 } });
    let astra = "openai/gpt-6-astra";
    check_prices([
        (astra, on_tier("default"), 1.5),
        (astra, on_tier("ultrafast"), 9.0),
        (astra, on_tier("flex"), 0.75),
        (
            astra,
            openai(
                &[],
                json!({ "service_tier": "priority", "usage": { "input_tokens": 300_000, "output_tokens": 10_000 } }),
            ),
            13.5,
        ),
        (
            astra,
            openai(
                &[],
                json!({ "usage": { "input_tokens": 100_000, "input_tokens_details": for_12_hours, "output_tokens": 10_000 } }),
            ),
            3.0,
        ),
        (
            astra,
            openai(&searches, json!({ "output": searches })),
            1.52,
        ),
        (
            astra,
            openai(
                &searches,
                json!({ "tool_usage": { "web_search": { "num_requests": 5 } } }),
            ),
            1.55,
        ),
    ]);
}

#[test]
fn all_that_the_other_makers_replies_state_is_priced() {
    let step = |kind: &str, model: Value| json!({ "type": kind, "model": model, "input_tokens": 100_000, "output_tokens": 10_000 });
    let after =
        |first: Value| claude(json!({ "iterations": [first, step("message", Value::Null)] }));
    let (opus, pro) = ("anthropic/claude-opus-5-5", "gemini/gemini-3.1-pro-preview");
    check_prices([
        (opus, claude(json!({ "speed": "fast" })), 1.2),
        (
            opus,
            claude(
                json!({ "inference_geo": "us", "server_tool_use": { "web_search_requests": 3 } }),
            ),
            0.69,
        ),
        (
            opus,
            claude(
                json!({ "cache_creation_input_tokens": 30_000, "cache_creation": { "ephemeral_1h_input_tokens": 10_000 } }),
            ),
            0.78,
        ),
        (opus, after(step("compaction", Value::Null)), 1.2),
        (
            "anthropic/claude-haiku-4-5",
            after(step("advisor_message", json!("claude-opus-5-5"))),
            0.75,
        ),
        (
            opus,
            claude(json!({ "iterations": [step("fallback_message", json!("claude-haiku-4-5"))] })),
            0.15,
        ),
        ("vertex/claude-opus-5-5", claude(json!({})), 0.66),
        (
            pro,
            gemini(&[], json!({ "serviceTier": "priority" })),
            0.576,
        ),
        (
            pro,
            gemini(&[], json!({ "toolUsePromptTokenCount": 50_000 })),
            0.42,
        ),
        (pro, gemini(&["otters", "kelp", "otters"], json!({})), 0.348),
        (
            "gemini/gemini-2.5-flash",
            gemini(&["otters", "kelp"], json!({})),
            0.09,
        ),
        (
            "dashscope/qwen-plus-latest",
            chat(
                "",
                json!({ "completion_tokens_details": { "reasoning_tokens": 9000 } }),
            ),
            0.0772,
        ),
    ]);
}

#[test]
fn tier_with_no_rate_is_unknown_and_other_gaps_are_estimates() {
    let usage = usage_of(
        "openai/gpt-6-astra",
        openai(&[], json!({ "service_tier": "scale" })),
    );
    assert_eq!(
        (&usage["cost_usd"], &usage["unpriced_requests"]),
        (&Value::Null, &json!(1))
    );
    let searched = chat(
        "default",
        json!({ "plugins": { "search": { "count": 2 } } }),
    );
    let usage = usage_of("dashscope/qwen-plus-latest", searched);
    assert_eq!(
        (&usage["cost_usd"], &usage["estimated_requests"]),
        (&json!(0.072), &json!(1))
    );
}

#[test]
fn counts_that_come_with_the_end_are_kept() {
    let call = json!({ "index": 0, "id": "c", "function": { "name": "f", "arguments": format!("{{\"a\":\"{}", "x".repeat(400)) } });
    let counts = json!({ "usage": { "prompt_tokens": 90, "completion_tokens": 32, "num_cached_tokens": 64 } });
    let cut_call = event(&json!({ "choices": [{ "delta": { "tool_calls": [call] } }] }));
    let usage = usage_of(
        "mistral/any",
        chunk("fine") + &cut_call + &finish("length") + &event(&counts) + DONE,
    );
    assert_eq!(
        (&usage["output_tokens"], &usage["cached_tokens"]),
        (&json!(32), &json!(64))
    );
}

#[test]
fn cost_limit_refuses_a_tier_with_no_rate() {
    let scratch = Scratch::default();
    let fake = Fake::new(|body| {
        let usual = if body["model"] == "gpt-6-luna" {
            "scale"
        } else {
            "default"
        };
        Reply::Stream(openai(
            &[],
            json!({ "service_tier": body["service_tier"].as_str().unwrap_or(usual) }),
        ))
    })
    .taking_anything();
    let priced = "[models.own]\nprice = { input = 1, output = 10, tiers = { scale = 3 } }";
    let server = serve(
        &scratch,
        "openai",
        &fake,
        &format!("{priced}\n[limits]\ndaily_cost = 100"),
    );
    let on_scale = |model| {
        server.post(
            &[],
            &merged(asking(model), json!({ "service_tier": "scale" })),
        )
    };
    assert_has(
        &on_scale("gpt-6-astra").text(),
        &["tier `scale`", "nothing was sent"],
    );
    assert_eq!(fake.requests().len(), 0);
    assert_has(&server.post(&[], &asking("gpt-6-astra")).text(), &["fine"]);
    assert_has(&on_scale("own").text(), &["fine"]);

    // The account itself puts this model on that tier, which shows only in a reply.
    assert_has(&server.post(&[], &asking("gpt-6-luna")).text(), &["fine"]);
    let is_counted = || Some(usage(&scratch)).filter(|usage| usage["unpriced_requests"] == 1);
    assert_eq!(eventually(is_counted, String::new)["cost_usd"], 2.1);
    assert_has(
        &server.post(&[], &asking("gpt-6-luna")).text(),
        &["tier `scale`"],
    );
    assert_eq!(fake.requests().len(), 3);
}

#[test]
fn reply_under_way_counts_once_and_outlasts_a_kill() {
    let (streams, opened) = channel();
    let fake = Fake::new(move |_| {
        let (parts, live) = channel();
        parts.send(chunk("So")).unwrap();
        streams.send(parts).unwrap();
        Reply::Live(live)
    });
    let scratch = Scratch::default();
    let settings =
        "[models.test-model]\nprice = { input = 100, output = 0 }\n[limits]\ndaily_cost = 1.5";
    let server = serve(&scratch, "lab", &fake, settings);
    let long = json!({ "model": "test-model", "stream": true, "input": "word".repeat(10_000) });
    let spent = |is_right: fn(&Value) -> bool| {
        eventually(
            || Some(usage(&scratch)).filter(is_right),
            || usage(&scratch).to_string(),
        )
    };

    let first = server.post(&[], &long);
    spent(|usage| usage["cost_usd"].as_f64() >= Some(1.0) && usage["estimated_requests"] == 1);
    let counts = json!({ "usage": { "prompt_tokens": 6000, "completion_tokens": 1 } });
    opened
        .recv()
        .unwrap()
        .send(finish("stop") + &event(&counts) + DONE)
        .unwrap();
    first.text();
    spent(|usage| {
        usage["cost_usd"] == 0.6 && usage["requests"] == 1 && usage["estimated_requests"] == 0
    });

    let _second = server.post(&[], &long);
    spent(|usage| usage["requests"] == 2);
    server.process.signal(9);
    server.process.finish();
    let server = serve(&scratch, "lab", &fake, settings);
    assert_has(&server.post(&[], &asking("test-model")).text(), &["$1.5"]);
    assert_eq!(fake.requests().len(), 2);
}

#[test]
fn session_cost_holds_for_a_client_that_names_no_thread() {
    let (scratch, fake) = (Scratch::default(), replying(chat("default", json!({}))));
    let settings = "[models.own]\nprice = { input = 6, output = 0 }\n[limits]\nsession_cost = 0.5";
    let server = serve(&scratch, "lab", &fake, settings);
    let status = |texts: &[&str]| {
        let roles = ["user", "assistant"].into_iter().cycle();
        let messages = roles.zip(texts);
        let messages = messages.map(|(role, text)| json!({ "role": role, "content": text }));
        let body = json!({ "model": "own", "input": Vec::from_iter(messages) });
        server.post(&[], &body).status()
    };
    assert_eq!(status(&["hello"]), 200);
    let is_counted = || Some(()).filter(|()| usage(&scratch)["cost_usd"] == 0.6);
    eventually(is_counted, String::new);
    assert_eq!(status(&["hello", "fine", "go on"]), 402);
    assert_eq!(status(&["another matter"]), 200);
}

#[test]
fn fast_mode_on_a_tier_with_no_rate_is_unknown_and_the_standard_tier_stays_open() {
    let opus = "anthropic/claude-opus-5-5";
    let on_priority = json!({ "speed": "fast", "service_tier": "priority" });
    assert_eq!(
        usage_of(opus, claude(on_priority.clone()))["unpriced_requests"],
        1
    );

    let scratch = Scratch::default();
    let fake = replying(claude(on_priority));
    let server = serve(&scratch, "anthropic", &fake, "[limits]\ndaily_cost = 100");
    let ask = |members| {
        let hello = json!({ "model": opus, "max_tokens": 9, "stream": true, "messages": [{ "role": "user", "content": "hello" }] });
        let url = format!("{}/v1/messages", server.url);
        crossdex_testkit::http::send(&url, &[], Some(&merged(hello, members).to_string())).text()
    };
    assert_has(&ask(json!({})), &["fine"]);
    eventually(
        || Some(usage(&scratch)).filter(|usage| usage["unpriced_requests"] == 1),
        String::new,
    );
    assert_has(&ask(json!({})), &["nothing was sent"]);
    assert_has(&ask(json!({ "service_tier": "standard_only" })), &["fine"]);
}
