//! The stock TUI's `/goal`, `codex queue`, and tools that a client brings.

use crossdex_testkit::{Process, assert_has, eventually, json};

use crate::acp_agents::opencode;
use crate::facade::saying;
use crate::rig::{Rig, TOKEN, on_newest, versions};

/// On Codex, and on an ACP agent.
fn on_both_agents(scenario: impl Fn(&mut Rig)) {
    on_newest(|rig| {
        rig.turn(&rig.session("work"), "apple");
        scenario(rig);
        rig.check_frames();
    });
    if let Some(mut rig) = versions().first().and_then(opencode) {
        rig.sessions(&["new", "work", "--agent", "opencode"]);
        rig.turn("work", "apple");
        scenario(&mut rig);
        rig.check_frames();
    }
}

#[test]
#[ignore = "needs real programs"]
fn goal_from_the_tui_is_a_job_that_goes_on_without_it_until_it_is_reached() {
    on_both_agents(|rig| {
        let terminal = rig.attach("work");
        terminal.submit("/goal SLOW then done");
        let answer = rig.model.slow_answer();
        terminal.see("Pursuing goal");
        drop(terminal);
        answer.end();
        rig.wait_for("work", "state", "done");
        assert_eq!(rig.json(&["show", "work"])["goal"]["status"], "complete");
        assert_has(
            &rig.model.last_request().to_string(),
            &["Go on towards this goal: SLOW then done"],
        );

        let terminal = rig.attach("work");
        terminal.see("Goal achieved");
        terminal.submit("/goal clear");
        terminal.see("Goal cleared");
        // An agent that only talks is not kept at it for ever, and has not reached anything.
        terminal.submit("/goal talk");
        eventually(
            || (rig.json(&["show", "work"])["goal"]["status"] == "blocked").then_some(()),
            || terminal.screen(),
        );
    });
}

#[test]
#[ignore = "needs real programs"]
fn queued_messages_run_in_order_each_as_a_turn() {
    on_both_agents(|rig| {
        let terminal = rig.attach("work");
        terminal.submit("SLOW one");
        let answer = rig.model.slow_answer();
        for message in ["banana", "cherry"] {
            let mut queue = rig.scratch.command(&rig.tui.path);
            queue.args([
                "queue",
                "--thread",
                "work",
                "--message",
                message,
                "--remote-auth-token-env",
                "TOKEN",
            ]);
            queue.args(["--remote", &format!("ws://127.0.0.1:{}", rig.link.port)]);
            queue
                .env("TOKEN", TOKEN)
                .env("NO_PROXY", "127.0.0.1")
                .env("HOME", rig.scratch.path("laptop"));
            Process::run(&mut queue).succeeded();
        }
        answer.end();
        terminal.see("remembers apple+SLOW+banana.");
        terminal.see("remembers apple+SLOW+banana+cherry.");
    });
}

#[test]
#[ignore = "needs real programs"]
fn queue_outlives_the_host_and_is_held_after_an_interrupted_turn() {
    on_newest(|rig| {
        let id = rig.session("work");
        rig.sessions(&["send", "work", "SLOW one"]);
        let _answer = rig.model.slow_answer();
        let mut add = saying(&id, "banana");
        add["clientUserMessageId"] = json!("first");
        for _ in 0..2 {
            rig.client().call("thread/queue/add", add.clone());
        }
        assert_has(&rig.sessions(&["list"]), &["messages queued"]);
        rig.sessions(&["cancel", "work"]);
        rig.end_host(9);
        let mut client = rig.start().client();
        let listed = client.call("thread/queue/list", json!({ "threadId": id }));
        assert_eq!(listed["data"].as_array().unwrap().len(), 1);
        assert_eq!(listed["data"][0]["input"][0]["text"], "banana");
        client.call("thread/queue/start", json!({ "threadId": id }));
        eventually(
            || {
                rig.sessions(&["logs", "work"])
                    .contains("+banana.")
                    .then_some(())
            },
            String::new,
        );
        assert_eq!(
            client.call("thread/queue/list", json!({ "threadId": id }))["data"],
            json!([])
        );
    });
}

#[test]
#[ignore = "needs real programs"]
fn client_carries_out_the_calls_of_its_own_tools_also_after_a_restart() {
    on_newest(|rig| {
        let tool = json!({ "type": "function", "name": "weather", "description": "The weather", "inputSchema": { "type": "object", "properties": {} } });
        let thread = rig
            .client()
            .call("thread/start", json!({ "dynamicTools": [tool] }))["thread"]["id"]
            .take();
        for weather in ["sunny today", "rainy today"] {
            let mut client = rig.client();
            client.call("thread/resume", json!({ "threadId": thread }));
            client.call(
                "turn/start",
                saying(thread.as_str().unwrap(), r#"CALL weather {"city":"Oslo"}"#),
            );
            let call = client.until(|frame| frame["method"] == "item/tool/call");
            assert_eq!(
                [
                    &call["params"]["threadId"],
                    &call["params"]["arguments"]["city"]
                ],
                [&thread, &json!("Oslo")]
            );
            let result = json!({ "success": true, "contentItems": [{ "type": "inputText", "text": weather }] });
            client.send(json!({ "id": call["id"], "result": result }));
            client.next("turn/completed");
            assert_has(&rig.model.last_request().to_string(), &[weather]);
            rig.end_host(15);
            rig.start();
        }
    });
}

#[test]
#[ignore = "needs real programs"]
fn goal_is_refused_if_the_projects_check_would_be_left_out() {
    on_newest(|rig| {
        rig.scratch
            .write("project/.crossdex.toml", "[job]\ncheck = 'false'\n");
        let reply = rig.post(
            &format!("/sessions/{}/goal", rig.session("work")),
            &json!({ "objective": "SAY it" }),
        );
        assert_has(&reply.text(), &["without the project's check"]);
    });
}
