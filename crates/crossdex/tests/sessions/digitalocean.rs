//! The proxy on a fake of DigitalOcean's host.

use crossdex_testkit::digitalocean::{DigitalOcean, decoded};
use crossdex_testkit::{Process, RpcClient, Value, assert_has, eventually, json, refusal};

use crate::facade::saying;
use crate::rig::{Rig, TOKEN, versions};
use crate::tui::APPROVAL;

fn start_proxy(rig: &Rig, host: &DigitalOcean) -> Process {
    let (url, port) = (
        format!("http://127.0.0.1:{}", host.port),
        rig.port.to_string(),
    );
    let mut command = rig.crossdex(&[
        "proxy",
        "--api-url",
        &url,
        "--session",
        "cloud",
        "--port",
        &port,
        "--replay",
    ]);
    assert_has(
        &refusal(command.env("DIGITALOCEAN_ACCESS_TOKEN", "wrong")),
        &["Unable to authenticate"],
    );
    let process = Process::spawn(command.env("DIGITALOCEAN_ACCESS_TOKEN", DigitalOcean::TOKEN));
    process.line_with("codex --remote");
    process
}

fn native(method: &str, mut params: Value) -> Option<Value> {
    (
        params["threadId"],
        params["turnId"],
        params["startedAtMs"],
        params["completedAtMs"],
    ) = (
        json!("native-thread"),
        json!("native-turn"),
        json!(0),
        json!(0),
    );
    Some(json!({ "method": method, "params": params }))
}

fn line(number: u32) -> String {
    format!("line {number} of the answer\n\n")
}

fn emit_an_earlier_run(host: &DigitalOcean) {
    host.emit(
        "old",
        "run.started",
        json!({ "agent": "an earlier prompt" }),
        None,
    );
    (21..=35).for_each(|number| {
        host.emit(
            "old",
            "run.token_delta",
            json!({ "text": line(number) }),
            None,
        )
    });
    host.emit("old", "run.completed", json!({}), None);
}

fn answer_across_cut_streams(host: &DigitalOcean) {
    let say = |id: &str, number| {
        let frame = native(
            "item/agentMessage/delta",
            json!({ "itemId": id, "delta": line(number) }),
        );
        host.emit(
            "run-1",
            "run.token_delta",
            json!({ "text": line(number) }),
            frame,
        );
    };
    let message = |method, id: &str, text: String| {
        let frame = native(
            method,
            json!({ "item": { "type": "agentMessage", "id": id, "text": text } }),
        );
        host.emit(
            "run-1",
            "run.log",
            json!({ "level": 1, "message": "unhandled" }),
            frame,
        );
    };
    host.emit("run-1", "run.started", json!({ "agent": "go ahead" }), None);
    message("item/started", "first", String::new());
    say("first", 1);
    host.cut(|| say("first", 2));
    say("first", 3);
    host.cut(|| {
        message("item/completed", "first", (1..=3).map(line).collect());
        message("item/started", "second", String::new());
        say("second", 4);
    });
    say("second", 5);
    message("item/completed", "second", (4..=5).map(line).collect());
}

#[test]
#[ignore = "needs real programs"]
fn tui_gets_history_frames_and_approvals_once_each() {
    for codex in versions() {
        let (rig, host) = (Rig::new(&codex), DigitalOcean::new("AGENT_KIND_CODEX_CLI"));
        emit_an_earlier_run(&host);
        let _proxy = start_proxy(&rig, &host);
        let terminal = rig.terminal(&[]);
        [
            "an earlier prompt",
            "line 21 of",
            "line 35 of",
            "· /workspace",
        ]
        .iter()
        .for_each(|text| terminal.see(text));
        host.wait_for_a_stream();
        terminal.submit("go ahead");
        let input = host.requests("/input", 1).remove(0).body;
        assert!(
            input["text"] == "go ahead"
                && decoded(&input["source_raw"])["params"]
                    .get("approvalPolicy")
                    .is_none()
        );

        answer_across_cut_streams(&host);
        let mut request = native(
            "item/commandExecution/requestApproval",
            json!({ "itemId": "call", "command": "touch x" }),
        )
        .unwrap();
        request["id"] = json!(77);
        let asked = json!({ "hitl_id": "h1", "payload": { "kind": "command_execution", "command": "touch x" } });
        host.emit(
            "run-1",
            "run.human_input_requested",
            asked.clone(),
            Some(request),
        );
        terminal.see(APPROVAL);
        host.cut(|| host.emit("run-1", "run.human_input_requested", asked, None));
        terminal.answer(APPROVAL, "y");
        let answer = host.requests("/hitl/h1", 1).remove(0).body;
        assert_eq!(
            (&answer["outcome"], &decoded(&answer["source_raw"])["id"]),
            (&json!("HITL_OUTCOME_APPROVE"), &json!(77))
        );
        host.emit(
            DigitalOcean::SESSION,
            "run.failed",
            json!({ "code": 4, "message": "the sandbox was lost" }),
            None,
        );
        terminal.see("the sandbox was lost");
        let counts = || {
            (1..=5)
                .chain(21..=35)
                .map(|number| terminal.count(&format!("line {number} of")))
                .collect::<Vec<_>>()
        };
        eventually(
            || (counts() == [1; 20] && terminal.count("go ahead") == 1).then_some(()),
            || terminal.screen(),
        );
        rig.check_frames();
        assert!(
            rig.link
                .conversations()
                .iter()
                .all(|all| !json!(all.from_server).to_string().contains("native-"))
        );
    }
}

#[test]
#[ignore = "needs real programs"]
fn other_agents_get_no_frames_and_no_input_is_sent_twice() {
    let Some(codex) = versions().pop() else {
        return;
    };
    let (rig, host) = (Rig::new(&codex), DigitalOcean::new("AGENT_KIND_OPENCODE"));
    let _proxy = start_proxy(&rig, &host);
    let mut client = RpcClient::connect(rig.port, TOKEN).unwrap();
    client.call("thread/start", json!({}));
    host.wait_for_a_stream();
    host.lose_next_reply();
    client.call("turn/start", saying(DigitalOcean::SESSION, "once"));
    assert_has(
        &client.next("turn/completed").to_string(),
        &["not sent again"],
    );
    assert_eq!(
        host.requests("/input", 1)
            .into_iter()
            .map(|input| input.body)
            .collect::<Vec<_>>(),
        [json!({ "text": "once" })]
    );

    let permission = json!({ "permission": "bash", "patterns": ["rm x"], "metadata": {} });
    host.emit(
        "run-1",
        "run.human_input_requested",
        json!({ "hitl_id": "h1", "payload": permission }),
        None,
    );
    let request = client.next("item/commandExecution/requestApproval");
    assert_has(&request["params"]["command"].to_string(), &["rm x"]);
    client.send(json!({ "id": request["id"], "result": { "decision": "decline" } }));
    assert_eq!(
        host.requests("/hitl/h1", 1)[0].body,
        json!({ "outcome": "HITL_OUTCOME_REJECT" })
    );
    client.call(
        "turn/interrupt",
        json!({ "threadId": DigitalOcean::SESSION, "turnId": "run-1" }),
    );
    assert_has(&client.next("warning").to_string(), &["cannot interrupt"]);
    assert!(
        host.requests("/events", 1)
            .iter()
            .all(|request| !request.line.contains("include_raw"))
    );
}
