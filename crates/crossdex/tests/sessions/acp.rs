//! Other agents behind the real TUI.

use crossdex_testkit::responses::PNG_BASE64;
use crossdex_testkit::{Process, assert_has, eventually, json, refusal};

use crate::acp_agents::{gemini, opencode};
use crate::facade::saying;
use crate::rig::{Rig, on_newest, versions};
use crate::tui::{APPROVAL, CTRL_C};

fn new_session(rig: &Rig, agent: &str) -> String {
    rig.json(&["new", "work", "--agent", agent])["session_id"]
        .as_str()
        .unwrap()
        .to_owned()
}

fn works_in_the_tui(rig: &mut Rig, agent: &str) {
    let id = new_session(rig, agent);
    let terminal = rig.attach(&id);
    terminal.submit("WORK please");
    terminal.see(APPROVAL);
    terminal.see("$ sh count.sh | cat; sh count.sh > /dev/null");
    terminal.press_until("y", || terminal.count("patched line") > 0);
    terminal.see("ran-42");
    assert_eq!(
        rig.scratch.read("project/made.txt"),
        "first line\nold line\n"
    );
    terminal.answer(APPROVAL, "y");
    terminal.see("work is done");
    assert_eq!(
        rig.scratch.read("project/made.txt"),
        "first line\npatched line\n"
    );
    rig.wait_for("work", "activity", "idle");

    terminal.submit("ASK first");
    terminal.see("touch allowed");
    terminal.answer(APPROVAL, "d");
    rig.wait_for("work", "activity", "idle");
    assert!(!rig.scratch.path("project/allowed").exists());

    terminal.submit("SLOW start");
    let answer = rig.model.slow_answer();
    answer.say(1..=2);
    terminal.see("line 1 of");
    terminal.press(CTRL_C);
    terminal.see("interrupted");
    eventually(
        || answer.is_abandoned().then_some(()),
        || "the model's request is still open".to_owned(),
    );
    terminal.submit("/stop");
    terminal.submit("/compact");
    terminal.see("does not offer");
    rig.end_host(9);
    drop(terminal);

    let terminal = rig.start().attach(&id);
    terminal.see("patched line");
    terminal.submit("cherry again");
    terminal.see("remembers WORK+ASK+");
    assert_eq!(terminal.count("WORK please"), 1);
    assert_has(
        &rig.sessions(&["logs", "work"]),
        &["[rejected]", "[declined]", "all went well"],
    );
    rig.withheld = "all";
    rig.check_frames();
}

#[test]
#[ignore = "needs real programs"]
fn opencode_works_in_the_tui() {
    for mut rig in versions().iter().filter_map(opencode) {
        works_in_the_tui(&mut rig, "opencode");
        assert_has(&rig.sessions(&["logs", "work"]), &["[exit code 3]"]);
    }
}

#[test]
#[ignore = "needs real programs"]
fn gemini_works_in_the_tui() {
    for mut rig in versions().iter().filter_map(gemini) {
        works_in_the_tui(&mut rig, "gemini");
    }
}

#[test]
#[ignore = "needs real programs"]
fn tui_switches_the_agents_models_shows_its_diff_and_types_mid_turn() {
    for rig in versions().iter().filter_map(opencode) {
        Process::run(rig.scratch.command("git").args(["init", "--quiet"])).succeeded();
        let terminal = rig.attach(&new_session(&rig, "opencode"));
        terminal.submit("/model");
        terminal.see("2. mock/beta");
        terminal.press_until("2", || terminal.count("Model changed") > 0);
        rig.client().call("thread/list", json!({}));
        terminal.submit("SLOW start");
        let answer = rig.model.slow_answer();
        answer.say(1..=2);
        terminal.see("line 1 of");
        terminal.submit("sideways now");
        let is_queued = || {
            rig.sessions(&["logs", "work", "--json"])
                .contains("run.input_added")
        };
        eventually(|| is_queued().then_some(()), || terminal.screen());
        answer.end();
        terminal.see("beta remembers SLOW+sideways.");
        rig.wait_for("work", "activity", "idle");
        terminal.submit("/diff");
        terminal.see("+old line");
    }
}

#[test]
#[ignore = "needs real programs"]
fn plans_usage_images_always_allow_and_forks_reach_the_agent() {
    let Some(rig) = versions().first().and_then(opencode) else {
        return;
    };
    let (id, mut client) = (new_session(&rig, "opencode"), rig.client());
    client.call("thread/resume", json!({ "threadId": id }));
    let mut planning = saying(&id, "PLAN it");
    planning["input"]
        .as_array_mut()
        .unwrap()
        .push(json!({ "type": "image", "url": format!("data:image/png;base64,{PNG_BASE64}") }));
    client.call("turn/start", planning);
    assert_eq!(
        client.next("turn/plan/updated")["params"]["plan"],
        json!([{ "step": "First step", "status": "inProgress" }])
    );
    let usage = client.next("thread/tokenUsage/updated")["params"]["tokenUsage"].take();
    assert_eq!(
        [&usage["last"]["totalTokens"], &usage["modelContextWindow"]],
        [120, 128_000]
    );
    let run = client.next("turn/completed")["params"]["turn"]["id"].take();
    assert_has(&rig.model.last_request().to_string(), &["data:image/png"]);

    client.call("turn/start", saying(&id, "ASK first"));
    let request = client.next("item/commandExecution/requestApproval");
    assert_eq!(
        request["params"]["availableDecisions"],
        json!(["accept", "acceptForSession", "decline", "cancel"])
    );
    client.send(json!({ "id": request["id"], "result": { "decision": "acceptForSession" } }));
    client.next("turn/completed");
    assert!(!rig.turn("work", "ASK again").contains("[approval"));

    let fork = client.call("thread/fork", json!({ "threadId": id }))["thread"]["id"].take();
    assert_has(
        &rig.turn(fork.as_str().unwrap(), "apple"),
        &["remembers PLAN+ASK+ASK+apple."],
    );
    rig.turn(&rig.session("on-codex"), "banana");
    assert_eq!(
        client.call("thread/list", json!({}))["data"]
            .as_array()
            .unwrap()
            .len(),
        3
    );

    rig.sessions(&["pause", "work"]);
    rig.sessions(&["pause", fork.as_str().unwrap()]);
    std::fs::remove_dir_all(rig.scratch.path("home/.local/share/opencode")).unwrap();
    assert_has(
        &rig.turn("work", "cherry"),
        &["without its memory", "remembers cherry."],
    );

    client.call(
        "thread/revert",
        json!({ "threadId": id, "beforeTurnId": run }),
    );
    rig.turn("work", "damson");
    assert!(!rig.model.last_request().to_string().contains("cherry"));
}

#[test]
#[ignore = "needs real programs"]
fn missing_program_or_login_is_named_with_its_cure() {
    on_newest(|rig| {
        let missing = refusal(&mut rig.crossdex(&["attach", "--agent", "claude-code"]));
        assert_has(&missing, &["claude-agent-acp is not on", "npm install -g"]);
        assert_has(
            &refusal(&mut rig.crossdex(&["attach", "--agent", "gemini", "-a", "never"])),
            &["no approval policy"],
        );
    });
    let Some(mut rig) = versions().first().and_then(gemini) else {
        return;
    };
    let config = "home/crossdex/config.toml";
    rig.scratch.write(
        config,
        rig.scratch.read(config).replace("GEMINI_API_KEY", "UNUSED"),
    );
    rig.end_host(15);
    assert_has(
        &refusal(&mut rig.start().crossdex(&["attach", "--agent", "gemini"])),
        &["gemini needs a login", "GEMINI_API_KEY"],
    );
}

#[test]
#[ignore = "needs real programs"]
fn second_question_of_a_call_shows_its_own_diff() {
    let Some(rig) = versions().first().and_then(opencode) else {
        return;
    };
    let (id, mut client) = (new_session(&rig, "opencode"), rig.client());
    client.call("thread/resume", json!({ "threadId": id }));
    client.call("turn/start", saying(&id, "OUTSIDE it"));
    let folder = client.next("item/commandExecution/requestApproval");
    client.send(json!({ "id": folder["id"], "result": { "decision": "accept" } }));
    let edit = client.next("item/fileChange/requestApproval")["params"]["itemId"].take();
    assert_has(
        &client
            .until(|frame| frame["params"]["item"]["id"] == edit)
            .to_string(),
        &["outside.txt", "far away"],
    );
}

#[test]
#[ignore = "needs real programs"]
fn agent_that_never_starts_can_be_cancelled_and_removed() {
    on_newest(|rig| {
        rig.end_host(15);
        rig.scratch.write(
            "home/crossdex/config.toml",
            "[agents.mute]\ncommand = ['sh', '-c', 'cat > /dev/null', 'acp']",
        );
        rig.start();
        rig.sessions(&["send", &new_session(rig, "mute"), "apple"]);
        assert_eq!(rig.json(&["cancel", "work"])["outcome"], "acked");
        assert_has(&rig.sessions(&["logs", "work"]), &["[interrupted]"]);
        rig.sessions(&["send", "work", "banana"]);
        rig.sessions(&["rm", "work"]);
        assert_eq!(rig.agents(), [0; 0]);
    });
}

#[test]
#[ignore = "needs real programs"]
fn review_shell_commands_and_the_agents_own_commands_work_in_the_tui() {
    let Some(rig) = versions().first().and_then(opencode) else {
        return;
    };
    rig.commit();
    let terminal = rig.attach(&new_session(&rig, "opencode"));
    terminal.submit("!echo ran-$((6*7))");
    terminal.see("ran-42");
    terminal.submit("/mcp");
    terminal.see("does not tell which MCP servers");
    terminal.submit("/review the names");
    terminal.see("remembers Review");
    rig.wait_for("work", "activity", "idle");
    terminal.submit(" /its-own");
    let log = || rig.sessions(&["logs", "work"]);
    eventually(|| log().contains("> /its-own").then_some(()), log);
}
