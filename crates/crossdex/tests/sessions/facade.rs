//! The facade as any client of the protocol sees it.

use crossdex_testkit::responses::PNG_BASE64;
use crossdex_testkit::{RpcClient, Value, assert_has, json};

use crate::rig::{on_each_version, on_newest};

pub fn saying(thread: &str, text: &str) -> Value {
    json!({ "threadId": thread, "input": [{ "type": "text", "text": text }] })
}

#[test]
#[ignore = "needs real programs"]
fn turn_parameters_take_effect_and_a_repeated_message_runs_once() {
    on_each_version(|rig| {
        let (id, mut client) = (
            rig.session("work"),
            rig.client_named("codex-tui", &rig.tui.version),
        );
        client.call(
            "thread/resume",
            json!({ "threadId": id, "model": "ignored", "sandbox": "danger-full-access" }),
        );
        let params = json!({
            "threadId": id, "clientUserMessageId": "once", "model": "beta", "effort": "high", "cwd": "/",
            "input": [{ "type": "image", "url": format!("data:image/png;base64,{PNG_BASE64}") }],
        });
        let run = client.call("turn/start", params.clone())["turn"]["id"].clone();
        assert!(
            client
                .heard
                .iter()
                .all(|frame| frame["method"] != "turn/started"),
            "the reply comes first"
        );
        assert_eq!(client.next("turn/completed")["params"]["turn"]["id"], run);
        assert_eq!(client.call("turn/start", params)["turn"]["id"], run);

        let request = rig.model.last_request();
        assert_eq!(
            [&request["model"], &request["reasoning_effort"]],
            ["beta", "high"]
        );
        assert_has(
            &request.to_string(),
            &[
                "data:image/png",
                rig.scratch.path("project").to_str().unwrap(),
            ],
        );
        assert_has(
            &rig.sessions(&["show", "work"]),
            &["Turns    1", "workspace-write"],
        );
        let mut threads = client
            .heard
            .iter()
            .filter_map(|frame| frame["params"]["threadId"].as_str());
        assert!(
            threads.all(|thread| thread == id)
                && client
                    .heard
                    .iter()
                    .all(|frame| frame["method"] != "thread/started")
        );
    });
}

#[test]
#[ignore = "needs real programs"]
fn answer_that_is_not_understood_is_no_consent() {
    on_newest(|rig| {
        let (id, mut client) = (rig.session("work"), rig.client());
        client.call("thread/resume", json!({ "threadId": id }));
        client.call("turn/start", saying(&id, "ASK first"));
        let request = client.next("item/commandExecution/requestApproval")["id"].clone();
        client.send(json!({ "id": request, "error": { "code": -32601, "message": "no" } }));
        client.send(json!({ "id": request, "result": { "decision": "whatever" } }));
        client.until(|frame| frame.to_string().contains("not understood"));
        assert_eq!(
            rig.json(&["show", "work"])["activity"],
            "waiting_for_approval"
        );
        client.send(json!({ "id": request, "result": { "decision": "decline" } }));
        assert_eq!(
            client.next("serverRequest/resolved")["params"]["requestId"],
            request
        );
        client.send(json!({ "id": request, "result": { "decision": "accept" } }));
        client.next("turn/completed");
        assert!(!rig.scratch.path("project/allowed").exists());
    });
}

#[test]
#[ignore = "needs real programs"]
fn bad_frames_get_errors_and_harm_no_other_client() {
    on_newest(|rig| {
        let (id, mut watcher) = (rig.session("work"), rig.client());
        watcher.call("thread/resume", json!({ "threadId": id }));
        assert_eq!(RpcClient::connect(rig.port, "wrong").err(), Some(401));
        let mut clumsy = RpcClient::connect(rig.port, crate::rig::TOKEN).unwrap();
        for (frame, code) in [("{", -32700), ("[]", -32600), ("{}", -32600)] {
            clumsy.send(frame);
            assert_eq!(clumsy.until(|_| true)["error"]["code"], code);
        }
        for thread in ["nonsense", "11111111-1111-4111-8111-111111111111"] {
            for method in [
                "thread/resume",
                "thread/read",
                "turn/start",
                "thread/goal/get",
            ] {
                assert_has(
                    &clumsy.ask(method, saying(thread, "hi")).to_string(),
                    &["error", "no session"],
                );
            }
        }
        assert_has(
            &clumsy.ask("thread/list", json!([1])).to_string(),
            &["must be an object"],
        );
        assert_has(
            &clumsy
                .ask("thread/invented", json!({ "threadId": id }))
                .to_string(),
            &["unknown variant"],
        );
        // The header of a text frame of 128 MiB.
        std::io::Write::write_all(clumsy.socket.get_mut(), b"\x81\xff\0\0\0\0\x08\0\0\0mask")
            .unwrap();
        assert_has(&clumsy.socket.read().unwrap().to_string(), &["64 MiB"]);

        watcher.call("turn/start", saying(&id, &"x".repeat(2 << 20)));
        assert_has(
            &watcher.next("turn/completed").to_string(),
            &["failed", "1,048,576"],
        );
        watcher.call("turn/start", saying(&id, "apple"));
        assert_eq!(
            watcher.next("turn/completed")["params"]["turn"]["status"],
            "completed"
        );
    });
}

#[test]
#[ignore = "needs real programs"]
fn slow_request_holds_up_no_other() {
    on_newest(|rig| {
        let (id, mut client) = (rig.session("work"), rig.client());
        client.call("thread/resume", json!({ "threadId": id }));
        let waiting = json!({ "command": ["sh", "-c", "until [ -e made.txt ]; do sleep 0.1; done"], "timeoutMs": 80_000 });
        client.send(json!({ "id": "slow", "method": "command/exec", "params": waiting }));
        client.call("turn/start", saying(&id, "PATCH it"));
        assert_eq!(
            client.until(|frame| frame["id"] == "slow")["result"]["exitCode"],
            0
        );
    });
}

#[test]
#[ignore = "needs real programs"]
fn fork_ends_where_it_is_told_and_a_new_thread_keeps_the_settings() {
    on_each_version(|rig| {
        let (id, mut client) = (
            rig.session("work"),
            rig.client_named("codex-tui", &rig.tui.version),
        );
        for text in ["apple", "banana", "cherry"] {
            rig.turn("work", text);
        }
        let turns =
            client.call("thread/resume", json!({ "threadId": id }))["thread"]["turns"].take();
        let fork = client.call(
            "thread/fork",
            json!({ "threadId": id, "lastTurnId": turns[1]["id"] }),
        )["thread"]
            .take();
        let fork = fork["id"].as_str().unwrap();
        assert_has(
            &rig.turn(fork, "damson"),
            &["remembers apple+banana+damson."],
        );
        client.call(
            "thread/revert",
            json!({ "threadId": fork, "beforeTurnId": turns[1]["id"] }),
        );
        assert_has(&rig.turn(fork, "elder"), &["remembers apple+elder."]);
        assert_has(
            &rig.turn("work", "fig"),
            &["remembers apple+banana+cherry+fig."],
        );
        assert_eq!(
            client.call("thread/start", json!({ "sandbox": "read-only" }))["sandbox"]["type"],
            "workspaceWrite"
        );
    });
}

#[test]
#[ignore = "needs real programs"]
fn old_tui_is_refused_with_the_way_to_upgrade() {
    on_newest(|rig| {
        let mut client = RpcClient::connect(rig.port, crate::rig::TOKEN).unwrap();
        let hello = json!({ "clientInfo": { "name": "codex-tui", "version": "0.142.5" } });
        assert_has(
            &client.ask("initialize", hello).to_string(),
            &["0.142.5 is too old", "npm install -g"],
        );
    });
}
