//! Named tokens and their scopes.

use crossdex_testkit::responses::{request, user, with};
use crossdex_testkit::{RpcClient, Terminal, assert_has, eventually, json, refusal};

use crate::rig::{Rig, on_each_version, on_newest};

fn add(rig: &Rig, name: &str, scope: &str) -> String {
    rig.run(&["token", "add", name, "--scope", scope])
}

#[test]
#[ignore = "needs real programs"]
fn each_scope_opens_only_its_own_routes() {
    on_newest(|rig| {
        let tokens =
            ["gateway", "watch", "full"].map(|scope| add(rig, &format!(" {scope}-User "), scope));
        let session = format!("/v2/agents/sessions/{}", rig.session("work"));
        for (method, path, statuses) in [
            ("GET", "/v1/models".to_owned(), [200, 403, 200]),
            ("GET", "/metrics".to_owned(), [403, 200, 200]),
            ("GET", "/ui/sessions".to_owned(), [403, 200, 200]),
            ("GET", format!("{session}/snapshot"), [403, 200, 200]),
            (
                "GET",
                format!("{session}/workspace/download?path=absent"),
                [403, 403, 404],
            ),
            ("POST", format!("{session}/input"), [403, 403, 400]),
            ("POST", format!("{session}/request"), [403, 403, 400]),
            ("POST", format!("{session}/hitl/any"), [403, 403, 400]),
            ("POST", format!("{session}/sandbox/exec"), [403, 403, 400]),
            (
                "POST",
                "/v2/harness-runtime/host/links".to_owned(),
                [403, 403, 401],
            ),
            ("DELETE", session.clone(), [403, 403, 204]),
        ] {
            assert_eq!(
                tokens
                    .each_ref()
                    .map(|token| rig.api_as(token, method, &path, &[], "{}").status()),
                statuses,
                "{path}"
            );
        }
        assert_eq!(RpcClient::connect(rig.port, &tokens[0]).err(), Some(403));
        let unstarted = rig.json(&["new", "unstarted", "--agent", "claude"])["session_id"].take();
        rig.sessions(&["pause", "unstarted"]);
        rig.api_as(
            &tokens[1],
            "GET",
            &format!(
                "/v2/agents/agent?session_id={}",
                unstarted.as_str().unwrap()
            ),
            &[],
            "",
        );
        assert_eq!(rig.json(&["show", "unstarted"])["pause_reason"], "manual");
        assert_has(&rig.run(&["token", "list"]), &["watch-user    watch"]);
        assert_has(
            &refusal(&mut rig.crossdex(&["token", "add", "FULL-user", "--scope", "watch"])),
            &["already"],
        );
        let stored = rig
            .scratch
            .files("home")
            .into_values()
            .map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
        assert!(
            stored
                .chain([rig.host.as_ref().unwrap().stdout()])
                .all(|text| tokens.iter().all(|token| !text.contains(token)))
        );
    });
}

#[test]
#[ignore = "needs real programs"]
fn watcher_follows_in_the_tui_and_changes_nothing() {
    on_each_version(|rig| {
        let (id, token) = (rig.session("work"), add(rig, "wall", "watch"));
        rig.turn("work", "apple");
        let terminal = Terminal::spawn(
            rig.tui_command(rig.link.port, &["resume", &id])
                .env("TOKEN", &token),
        );
        terminal.see("remembers apple.");
        terminal.submit("banana now");
        terminal.see("may only watch");
        rig.sessions(&["send", "work", "ASK first"]);
        let mut client = RpcClient::connect(rig.port, &token).unwrap();
        client.call(
            "initialize",
            json!({ "clientInfo": { "name": "test", "version": "1" } }),
        );
        client.call("thread/resume", json!({ "threadId": id }));
        let asked = client.next("item/commandExecution/requestApproval");
        client.send(json!({ "id": asked["id"], "result": { "decision": "accept" } }));
        client.until(|frame| {
            frame["params"]
                .to_string()
                .contains("still waits: this token may only watch")
        });
        for method in ["command/exec", "fs/writeFile", "thread/start"] {
            assert!(
                client.ask(method, json!({ "command": ["touch", "allowed"] }))["error"].is_object(),
                "{method}"
            );
        }
        client.ask("turn/interrupt", json!({ "threadId": id, "turnId": "" }));
        assert_eq!(
            rig.json(&["show", "work"])["activity"],
            "waiting_for_approval"
        );
        assert!(
            !rig.scratch.path("project/allowed").exists()
                && !rig.sessions(&["logs", "work"]).contains("banana")
        );
    });
}

#[test]
#[ignore = "needs real programs"]
fn usage_and_approvals_bear_the_name_and_revoking_ends_connections() {
    on_newest(|rig| {
        let (id, token) = (rig.session("work"), add(rig, "laptop", "full"));
        let call = |method, path: &str, body: String| {
            rig.api_as(
                &token,
                method,
                &format!("/v2/agents/sessions/{id}{path}"),
                &[],
                body,
            )
        };
        let (stream, mut socket) = (
            call("GET", "/events", String::new()).lines(),
            RpcClient::connect(rig.port, &token).unwrap().socket,
        );
        call("POST", "/input", json!({ "text": "ASK first" }).to_string());
        rig.wait_for("work", "activity", "waiting_for_approval");
        let approval = rig.json(&["show", "work"])["approvals"][0]["hitl_id"].take();
        let answer = json!({ "outcome": "HITL_OUTCOME_APPROVE", "by": "somebody else" });
        call(
            "POST",
            &format!("/hitl/{}", approval.as_str().unwrap()),
            answer.to_string(),
        );
        rig.wait_for("work", "activity", "idle");
        assert_eq!(
            rig.log(&id)
                .iter()
                .find(|event| event["type"] == "run.human_input_received")
                .unwrap()["data"]["by"],
            "laptop"
        );
        assert_has(&rig.sessions(&["logs", "work"]), &["[approved by laptop]"]);
        let direct = with(request([user("apple")]), json!({ "model": "alpha" })).to_string();
        rig.api_as(
            &add(rig, "ci", "gateway"),
            "POST",
            "/v1/responses",
            &[],
            direct,
        )
        .text();
        let usage = || rig.run(&["usage", "--by", "token,thread", "--csv"]);
        eventually(
            || {
                (usage().contains("ci,thread-1,1,") && usage().contains(&format!("laptop,{id},2,")))
                    .then_some(())
            },
            usage,
        );

        rig.run(&["token", "revoke", "Laptop"]);
        let is_closed = |error| !matches!(error, tungstenite::Error::Io(error) if error.kind() == std::io::ErrorKind::WouldBlock);
        assert!(socket.read().is_err_and(is_closed));
        rig.turn("work", "afterwards");
        assert!(!stream.collect::<String>().contains("afterwards"));
        assert_eq!(call("GET", "", String::new()).status(), 401);
    });
}
