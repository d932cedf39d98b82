//! The folder, sandbox, model and instructions of a client that is not the TUI.

use crossdex_testkit::{RpcClient, assert_has, json};

use crate::facade::saying;
use crate::rig::{TOKEN, on_each_version, on_newest};

#[test]
#[ignore = "needs real programs"]
fn each_thread_of_a_client_gets_what_it_asked_for() {
    on_each_version(|rig| {
        let mut client = rig.client_named("codex_python_sdk", "0.173.0");
        let [first, second] = ["a", "b"].map(|name| {
            rig.scratch
                .write(&format!("tmp/{name}/file"), "")
                .parent()
                .unwrap()
                .to_owned()
        });
        let mut touch_in = |method, params| {
            let id = client.call(method, params)["thread"]["id"].take();
            client.call(
                "turn/start",
                saying(id.as_str().unwrap(), "RUN touch written"),
            );
            client.next("turn/completed");
            id
        };
        let open = touch_in(
            "thread/start",
            json!({ "cwd": first, "sandbox": "danger-full-access" }),
        );
        std::fs::remove_file(first.join("written")).unwrap();
        let asked = json!({
            "cwd": second, "sandbox": "read-only", "approvalPolicy": "never", "model": "beta",
            "baseInstructions": "Be a parrot.", "developerInstructions": "Say arr.",
        });
        let closed = touch_in("thread/start", asked);
        assert_has(
            &rig.model.last_request().to_string(),
            &[
                r#""model":"beta""#,
                "Be a parrot.",
                "Say arr.",
                second.to_str().unwrap(),
            ],
        );
        touch_in(
            "thread/resume",
            json!({ "threadId": open, "sandbox": "read-only", "approvalPolicy": "never" }),
        );
        assert!(!first.join("written").exists() && !second.join("written").exists());

        let listed = client.call("thread/list", json!({ "cwd": second }))["data"].take();
        assert_eq!(
            listed
                .as_array()
                .unwrap()
                .iter()
                .map(|thread| &thread["id"])
                .collect::<Vec<_>>(),
            [&closed]
        );
        rig.sessions(&["pause", closed.as_str().unwrap()]);
        rig.turn(closed.as_str().unwrap(), "apple");
        assert_has(
            &rig.model.last_request().to_string(),
            &["Be a parrot.", "Say arr."],
        );
    });
}

#[test]
#[ignore = "needs real programs"]
fn what_cannot_be_honoured_is_refused() {
    on_newest(|rig| {
        let (id, mut client) = (rig.session("work"), rig.client());
        let other = rig.json(&["new", "other", "--agent", "gemini"])["session_id"].take();
        for (method, params, cause) in [
            (
                "thread/start",
                json!({ "model": "absent" }),
                "no model absent",
            ),
            (
                "thread/start",
                json!({ "cwd": "/absent" }),
                "not the full path of a folder",
            ),
            (
                "thread/start",
                json!({ "sandbox": "readonly" }),
                "a sandbox is",
            ),
            (
                "thread/start",
                json!({ "modelProvider": "elsewhere" }),
                "provider/model",
            ),
            (
                "thread/start",
                json!({ "config": { "sandbox_workspace_write.network_access": false } }),
                "cannot be set",
            ),
            (
                "thread/resume",
                json!({ "threadId": id, "cwd": "/" }),
                "this thread works in",
            ),
            (
                "thread/resume",
                json!({ "threadId": id, "baseInstructions": "Other." }),
                "keeps the instructions",
            ),
            (
                "thread/fork",
                json!({ "threadId": id, "cwd": "/" }),
                "this thread works in",
            ),
            (
                "turn/start",
                json!({ "threadId": id, "cwd": "/" }),
                "this thread works in",
            ),
            (
                "thread/resume",
                json!({ "threadId": other, "sandbox": "read-only" }),
                "takes no sandbox",
            ),
            (
                "turn/start",
                json!({ "threadId": other, "approvalPolicy": "never" }),
                "takes no sandbox",
            ),
        ] {
            assert_has(&client.ask(method, params)["error"].to_string(), &[cause]);
        }
    });
}

#[test]
#[ignore = "needs real programs"]
fn sdk_learns_codexs_version_and_is_spared_what_it_opts_out_of() {
    on_newest(|rig| {
        let (id, mut client) = (
            rig.session("work"),
            RpcClient::connect(rig.port, TOKEN).unwrap(),
        );
        let abilities = json!({ "optOutNotificationMethods": ["item/agentMessage/delta"] });
        let hello = client.call(
            "initialize",
            json!({ "clientInfo": { "name": "sdk", "version": "1" }, "capabilities": abilities }),
        );
        assert_has(
            hello["userAgent"].as_str().unwrap(),
            &[&format!("crossdex/{} ", rig.agent.version)],
        );
        client.call("thread/resume", json!({ "threadId": id }));
        client.call("turn/start", saying(&id, "apple"));
        client.next("turn/completed");
        assert!(
            client
                .heard
                .iter()
                .all(|frame| frame["method"] != "item/agentMessage/delta")
        );
    });
}
