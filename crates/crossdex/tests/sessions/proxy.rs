//! Sessions on another crossdex, through `proxy` and `attach --url`.

use crossdex_testkit::{
    Link, Process, RpcClient, Terminal, assert_has, eventually, free_port, json,
};

use crate::facade::saying;
use crate::rig::{Rig, TOKEN, footer, on_each_version, on_newest};

fn start_proxy(rig: &Rig, link: &Link, more: &[&str]) -> (Process, u16) {
    let (port, url) = (free_port(), format!("http://127.0.0.1:{}", link.port));
    let mut command = rig.crossdex(&[
        "proxy",
        "--url",
        &url,
        "--session",
        "work",
        "--port",
        &port.to_string(),
    ]);
    let process = Process::spawn(command.args(more));
    process.line_with(&format!("codex --remote ws://127.0.0.1:{port}"));
    (process, port)
}

#[test]
#[ignore = "needs real programs"]
fn turn_has_no_gap_or_duplicate_while_the_link_is_cut() {
    on_each_version(|rig| {
        rig.turn(&rig.session("work"), "apple earlier");
        let link = Link::to(rig.port);
        let (_proxy, port) = start_proxy(rig, &link, &["--type", "codex"]);
        let tap = Link::to(port);
        rig.scratch.write(
            "laptop/.codex/config.toml",
            "check_for_update_on_startup = false",
        );
        let terminal = rig.terminal_at(tap.port, &[]);
        terminal.see(&footer(&rig.scratch.path("project")));
        terminal.submit("SLOW start");
        link.cut();
        let answer = rig.model.slow_answer();
        for line in 1..=6 {
            link.cut();
            answer.say([line * 2 - 1, line * 2]);
            terminal.see(&format!("line {} of", line * 2 - 1));
        }
        link.cut();
        answer.end();
        terminal.see("the end");
        let counts = || {
            (1..=12)
                .map(|number| terminal.count(&format!("line {number} of")))
                .collect::<Vec<_>>()
        };
        eventually(|| (counts() == [1; 12]).then_some(()), || terminal.screen());
        assert_eq!(terminal.count("apple"), 0);
        assert_eq!(
            rig.sessions(&["logs", "work"])
                .matches("SLOW start")
                .count(),
            1
        );
        let frames = tap
            .conversations()
            .into_iter()
            .inspect(|all| all.check_items())
            .flat_map(|all| all.from_server);
        let deltas = frames.filter(|frame| frame["method"] == "item/agentMessage/delta");
        let text: String = deltas
            .map(|frame| frame["params"]["delta"].as_str().unwrap().to_owned())
            .collect();
        assert_eq!(
            text,
            (1..=12)
                .map(|number| format!("line {number} of the answer\n\n"))
                .collect::<String>()
                + "the end"
        );
    });
}

#[test]
#[ignore = "needs real programs"]
fn proxy_needs_the_token_and_reaches_one_session() {
    on_newest(|rig| {
        let (id, other) = (rig.session("work"), rig.session("other"));
        ["work", "other"]
            .iter()
            .for_each(|name| drop(rig.turn(name, "apple")));
        let (_proxy, port) = start_proxy(rig, &rig.link, &["--replay"]);
        assert_eq!(RpcClient::connect(port, "wrong").err(), Some(401));
        let mut client = RpcClient::connect(port, TOKEN).unwrap();
        assert_has(
            &client.call("thread/start", json!({})).to_string(),
            &[&id, "remembers apple."],
        );
        assert_eq!(
            client.call("thread/list", json!({}))["data"]
                .as_array()
                .unwrap()
                .len(),
            1
        );
        for method in [
            "thread/resume",
            "thread/read",
            "thread/fork",
            "thread/delete",
            "turn/start",
        ] {
            assert_has(
                &client.ask(method, saying(&other, "hi")).to_string(),
                &["no session"],
            );
        }
        for (method, params) in [
            ("thread/start", json!({})),
            ("thread/fork", json!({ "threadId": id })),
        ] {
            assert_has(
                &client.ask(method, params).to_string(),
                &["serves one session"],
            );
        }
        let (open, port) = start_proxy(rig, &rig.link, &["--no-auth"]);
        assert!(RpcClient::connect(port, "none").is_ok());
        open.signal(2);
        assert_eq!(open.finish().code, Some(0));
    });
}

#[test]
#[ignore = "needs real programs"]
fn attach_with_a_url_carries_the_tui_through_a_restart() {
    on_each_version(|rig| {
        let url = format!("http://127.0.0.1:{}", rig.port);
        let terminal =
            Terminal::spawn(&rig.crossdex(&["attach", "--url", &url, "--", "--no-alt-screen"]));
        terminal.see(&footer(&rig.scratch.path("project")));
        terminal.submit("SLOW start");
        let answer = rig.model.slow_answer();
        answer.say(1..=2);
        terminal.see("line 1 of");
        rig.end_host(9);
        rig.start();
        terminal.see("interrupted");
        terminal.submit("banana next");
        terminal.see("remembers SLOW+banana.");
        assert_has(&rig.sessions(&["list", "--url", &url]), &["session-"]);
    });
}
