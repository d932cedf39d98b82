//! What the gateway learns from refusals, and what it must never try again.

use std::sync::mpsc;
use std::time::Duration;

use crossdex_testkit::chat::{DONE, chunk, event, finish, stream, tool_names};
use crossdex_testkit::programs::codexes;
use crossdex_testkit::responses::{function, namespace, shell, with};
use crossdex_testkit::{Fake, Process, Reply, Scratch, Value, json};

use crate::{Server, assert_has, crossdex, serve_command, task};

fn configured(scratch: &Scratch, fakes: [&Fake; 2], more: &str) {
    let [one, two] = fakes.map(Fake::url);
    let config = format!(
        "model = 'one/test-model'\nmodels.'one/test-model'.fallback = ['two/test-model']\n\
         providers.two.base_url = '{two}'\n[providers.one]\nbase_url = '{one}'\n{more}"
    );
    scratch.write("home/crossdex/config.toml", config);
}

fn serve_configured(scratch: &Scratch) -> Server {
    Server::start(&mut crossdex(scratch, &["serve", "--port", "0"]))
}

fn default_task() -> Value {
    with(task(), json!({ "model": null }))
}

#[test]
fn one_refused_value_teaches_nothing_about_others() {
    let script = |body: &Value| match (
        body["temperature"].as_f64(),
        body["reasoning_effort"].as_str(),
    ) {
        (Some(2.0..), _) => Reply::refusal(400, "temperature must be at most 2"),
        (_, Some("none")) => Reply::refusal(400, "reasoning_effort: ce modèle réfléchit toujours"),
        _ => Reply::text("fine"),
    };
    let (scratch, fake) = (Scratch::default(), Fake::new(script));
    let server = Server::start(&mut serve_command(&scratch, &fake));
    for odd in [
        json!({ "temperature": 5 }),
        json!({ "reasoning": { "effort": "none" } }),
    ] {
        assert_eq!(server.ask(&with(task(), odd)).text(), "fine");
    }
    fake.take_requests();
    server.ask(&with(
        task(),
        json!({ "temperature": 0.5, "reasoning": { "effort": "max" } }),
    ));
    let sent = fake.take_requests();
    assert_eq!(
        json!([
            sent.len(),
            sent[0]["temperature"],
            sent[0]["reasoning_effort"]
        ]),
        json!([1, 0.5, "max"])
    );
}

#[test]
fn tool_that_is_refused_in_any_form_is_left_out_and_the_user_hears_once() {
    let script = |body: &Value| match tool_names(body)
        .iter()
        .position(|name| name.ends_with("odd"))
    {
        Some(place) => Reply::refusal(400, &format!("tools[{place}] ist ungültig")),
        None => Reply::text("fine"),
    };
    let (scratch, fake) = (Scratch::default(), Fake::new(script));
    let server = Server::start(&mut serve_command(&scratch, &fake));
    let served = namespace(
        "mcp__lab",
        [function("odd", json!({})), function("even", json!({}))],
    );
    let request = with(task(), json!({ "tools": [shell(), served] }));
    assert_has(
        &server.ask(&request).text(),
        &["refuses the tool mcp__lab__odd", "fine"],
    );
    fake.take_requests();
    assert_eq!(server.ask(&request).text(), "fine");
    let sent = fake.take_requests();
    assert_eq!(
        (sent.len(), tool_names(&sent[0])),
        (1, vec!["exec_command", "mcp__lab__even"])
    );
}

#[test]
fn empty_reply_is_asked_for_three_times_and_then_is_final() {
    let (scratch, fake) = (Scratch::default(), Fake::saying(" \n"));
    let answer = Server::start(&mut serve_command(&scratch, &fake)).ask(&task());
    assert_eq!(
        (answer.outcome(), fake.requests().len()),
        ("invalid_prompt", 3)
    );
}

#[test]
fn cap_that_nobody_set_is_raised_for_the_next_request() {
    let script = |body: &Value| match body["max_tokens"].is_null() {
        true => Reply::Stream(
            chunk("Half")
                + &finish("length")
                + &event(&json!({ "usage": { "prompt_tokens": 9, "completion_tokens": 2048 } }))
                + DONE,
        ),
        false => Reply::text("whole"),
    };
    let (scratch, fake) = (Scratch::default(), Fake::new(script));
    let server = Server::start(&mut serve_command(&scratch, &fake));
    assert_eq!(
        [(); 2].map(|()| server.ask(&task()).outcome().to_owned()),
        ["incomplete", "completed"]
    );
    assert_eq!(fake.requests()[1]["max_tokens"], 16_384);
}

#[test]
#[ignore = "needs real programs"]
fn safety_stop_ends_codexs_turn_after_one_request() {
    for (version, codex) in codexes() {
        for quirks in ["[]", "['pass_through']"] {
            let error = json!({ "code": "cyber_policy", "message": "Stopped for cyber reasons." });
            let stop = event(&json!({ "type": "response.failed", "response": { "error": error } }));
            let (one, two) = (
                Fake::new(move |_| Reply::Stream(stop.clone())).taking_anything(),
                Fake::saying("carried on"),
            );
            let scratch = Scratch::default();
            configured(
                &scratch,
                [&one, &two],
                &format!("wire = 'responses'\nquirks = {quirks}"),
            );
            let mut exec = crossdex(
                &scratch,
                &["run", "--", "exec", "--skip-git-repo-check", "go"],
            );
            let finished = Process::run(exec.env("CROSSDEX_CODEX", &codex));
            assert_eq!(
                (finished.code, one.requests().len(), two.requests().len()),
                (Some(1), 1, 0),
                "{version} {quirks}"
            );
            assert_has(&finished.stderr, &["cyber"]);
        }
    }
}

#[test]
fn spent_cap_goes_to_the_fallback_or_is_final_with_its_reset_time() {
    let spent = |_: &Value| Reply::Json {
        status: 429,
        headers: Vec::new(),
        body: json!({ "error": { "type": "usage_limit_reached", "message": "Spent.", "resets_at": 1_798_377_447 } }),
    };
    let (scratch, one, two) = (
        Scratch::default(),
        Fake::new(spent),
        Fake::saying("carried on"),
    );
    let alone = Server::start(&mut serve_command(&scratch, &one)).ask(&task());
    assert_eq!(
        (alone.outcome(), one.take_requests().len()),
        ("invalid_prompt", 1)
    );
    assert_has(alone.error_message(), &["27 Dec 2026"]);
    configured(&scratch, [&one, &two], "");
    assert_has(
        &serve_configured(&scratch).ask(&default_task()).text(),
        &["carried on"],
    );
}

#[test]
fn providers_advice_on_retrying_is_obeyed() {
    for (status, advice, outcome, requests) in [
        (503, "false", "invalid_prompt", 1),
        (400, "true", "server_error", 3),
    ] {
        let fake = Fake::new(move |_| Reply::Json {
            status,
            headers: vec![("x-should-retry", advice.to_owned())],
            body: json!({ "error": "No." }),
        });
        let answer = Server::start(&mut serve_command(&Scratch::default(), &fake)).ask(&task());
        assert_eq!(
            (answer.outcome(), fake.requests().len()),
            (outcome, requests)
        );
    }
}

#[test]
fn keep_alives_alone_do_not_hold_a_request() {
    let script = |_: &Value| {
        let (parts, live) = mpsc::sync_channel(0);
        std::thread::spawn(move || {
            while parts.send(": thinking\n\n".to_owned()).is_ok() {
                std::thread::sleep(Duration::from_millis(100));
            }
        });
        Reply::Live(live)
    };
    let (scratch, one, two) = (
        Scratch::default(),
        Fake::new(script),
        Fake::new(|_| Reply::Stream(stream(["carried on"]))),
    );
    configured(&scratch, [&one, &two], "idle_timeout_seconds = 1");
    assert_has(
        &serve_configured(&scratch).ask(&default_task()).text(),
        &["nothing but keep-alives", "carried on"],
    );
}

#[test]
fn refusal_is_cured_however_it_is_wrapped() {
    let words = "Unknown parameter: stream_options";
    let wrappings: [fn(&str) -> Reply; 5] = [
        |words| Reply::Stream(event(&json!({ "error": { "message": words } }))),
        |words| Reply::refusal(502, &format!("upstream error: 400 {words}")),
        |words| Reply::refusal(403, words),
        |_| {
            Reply::refusal(
                404,
                "No endpoints found that can handle the requested parameters.",
            )
        },
        |_| Reply::refusal(400, "Tools are not supported in streaming mode"),
    ];
    for wrap in wrappings {
        let fake = Fake::new(move |body| {
            if body["stream_options"].is_null() {
                Reply::text("fine")
            } else {
                wrap(words)
            }
        });
        let answer = Server::start(&mut serve_command(&Scratch::default(), &fake)).ask(&task());
        assert_eq!((&*answer.text(), fake.requests().len()), ("fine", 2));
    }
}
