//! A thread is a session: the TUI's own commands.

use std::time::Duration;

use crossdex_testkit::{Process, Terminal, assert_has, eventually};

use crate::rig::{Rig, footer, on_each_version};
use crate::tui::{APPROVAL, CTRL_C};

fn count_of_sessions(rig: &Rig) -> usize {
    rig.json(&["list"]).as_array().unwrap().len()
}

#[track_caller]
fn converse(rig: &Rig, terminal: &Terminal, text: &str, answer: &str) {
    terminal.submit(text);
    terminal.see(answer);
    let is_idle = || {
        rig.json(&["list"])
            .as_array()
            .unwrap()
            .iter()
            .all(|session| session["activity"] == "idle")
    };
    eventually(|| is_idle().then_some(()), || terminal.screen());
}

fn wait_for_reply_to(rig: &Rig, terminal: &Terminal, method: &str, count: usize) {
    let answered = || {
        let replies = rig.link.conversations().into_iter().map(|all| {
            let asked = all
                .from_client
                .iter()
                .filter(|frame| frame["method"] == method && frame["params"]["ephemeral"] != true);
            asked
                .filter(|asked| {
                    all.from_server
                        .iter()
                        .any(|frame| frame["id"] == asked["id"])
                })
                .count()
        });
        (replies.sum::<usize>() >= count).then_some(())
    };
    eventually(answered, || terminal.screen());
    // The TUI redraws after it, and may drop what is typed meanwhile.
    std::thread::sleep(Duration::from_millis(700));
}

/// Takes the last message back, with Esc twice.
pub fn go_back(terminal: &Terminal) {
    for key in ["\x1b", "\x1b", "\r"] {
        let before = terminal.screen();
        terminal.press(key);
        eventually(
            || (terminal.screen() != before).then_some(()),
            || terminal.screen(),
        );
    }
}

#[test]
#[ignore = "needs real programs"]
fn new_fork_and_rename_make_and_name_sessions() {
    on_each_version(|rig| {
        let terminal = rig.terminal(&[]);
        terminal.see(&footer(&rig.scratch.path("project")));
        assert_eq!(count_of_sessions(rig), 0);
        converse(rig, &terminal, "apple one", "remembers apple.");
        terminal.submit("/rename orchard");
        wait_for_reply_to(rig, &terminal, "thread/name/set", 1);
        rig.wait_for("orchard", "title", "orchard");
        terminal.submit("/fork");
        wait_for_reply_to(rig, &terminal, "thread/fork", 1);
        converse(rig, &terminal, "banana two", "remembers apple+banana.");
        terminal.submit("/new");
        wait_for_reply_to(rig, &terminal, "thread/start", 2);
        converse(rig, &terminal, "cherry three", "remembers cherry.");
        assert_eq!(count_of_sessions(rig), 3);
        assert_has(
            &rig.turn("orchard", "damson four"),
            &["remembers apple+damson."],
        );

        rig.terminal(&["resume", "--last"])
            .see("remembers apple+damson.");
        rig.terminal(&["resume", "orchard"])
            .see("remembers apple+damson.");
        let picker = rig.terminal(&["resume"]);
        picker.see("orchard");
        picker.press("\r");
        picker.see("remembers apple+damson.");
    });
}

#[test]
#[ignore = "needs real programs"]
fn going_back_makes_the_agent_and_the_history_forget() {
    on_each_version(|rig| {
        let id = rig.session("work");
        let terminal = rig.attach(&id);
        converse(rig, &terminal, "apple one", "remembers apple.");
        converse(rig, &terminal, "banana two", "remembers apple+banana.");
        go_back(&terminal);
        eventually(
            || (!rig.sessions(&["export", "work"]).contains("banana")).then_some(()),
            || terminal.screen(),
        );
        std::thread::sleep(Duration::from_millis(700));
        terminal.press(CTRL_C);
        converse(rig, &terminal, "cherry three", "remembers apple+cherry.");
        rig.sessions(&["pause", "work"]);
        assert_has(
            &rig.turn("work", "damson four"),
            &["remembers apple+cherry+damson."],
        );
    });
}

#[test]
#[ignore = "needs real programs"]
fn model_is_changed_for_the_session_alone() {
    on_each_version(|rig| {
        let id = rig.session("work");
        let terminal = rig.attach(&id);
        let config = rig.scratch.read("home/crossdex/codex/config.toml");
        terminal.submit("/model");
        terminal.see("2. beta");
        terminal.press("2");
        terminal.see("High");
        terminal.press("2");
        terminal.see("beta high ·");
        converse(rig, &terminal, "apple one", "beta remembers apple.");
        rig.end_host(15);
        assert_has(
            &rig.start().turn("work", "banana two"),
            &["beta remembers apple+banana."],
        );
        assert_eq!(rig.model.last_request()["reasoning_effort"], "high");
        assert_has(
            &rig.turn(&rig.session("other"), "cherry"),
            &["alpha remembers"],
        );
        assert_eq!(rig.scratch.read("home/crossdex/codex/config.toml"), config);
    });
}

#[test]
#[ignore = "needs real programs"]
fn relayed_commands_work_and_their_turns_are_runs() {
    on_each_version(|rig| {
        Process::run(rig.scratch.command("git").args(["init", "--quiet"])).succeeded();
        rig.scratch
            .write("project/untracked.txt", "not yet committed\n");
        let id = rig.session("work");
        let terminal = rig.attach(&id);
        converse(rig, &terminal, "apple one", "remembers apple.");
        converse(rig, &terminal, "!echo shell-$((6*7))", "shell-42");
        converse(rig, &terminal, "/diff", "+not yet committed");
        terminal.answer("+not yet committed", "q");
        converse(rig, &terminal, "/mcp", "MCP");
        converse(rig, &terminal, "/review everything", "review finished");
        converse(rig, &terminal, "/compact", "ontext compacted");
        assert_has(&rig.sessions(&["show", "work"]), &["Turns    4"]);
        let again = rig.attach(&id);
        again.see("shell-42");
    });
}

#[test]
#[ignore = "needs real programs"]
fn side_thread_is_no_session_and_leaves_no_history() {
    on_each_version(|rig| {
        let terminal = rig.attach(&rig.session("work"));
        converse(rig, &terminal, "apple one", "remembers apple.");
        converse(rig, &terminal, "/side banana aside", "+banana.");
        assert!(
            count_of_sessions(rig) == 1 && !rig.sessions(&["export", "work"]).contains("banana")
        );
        assert_has(
            &rig.turn("work", "cherry two"),
            &["remembers apple+cherry."],
        );
    });
}

#[test]
#[ignore = "needs real programs"]
fn sub_agent_keeps_its_own_thread_and_its_approval_reaches_the_user() {
    on_each_version(|rig| {
        let terminal = rig.attach(&rig.session("work"));
        terminal.submit("SPAWN one");
        terminal.answer(APPROVAL, "y");
        eventually(
            || rig.scratch.path("project/allowed").exists().then_some(()),
            || terminal.screen(),
        );
        assert!(
            count_of_sessions(rig) == 1 && !rig.sessions(&["export", "work"]).contains("$ touch")
        );
    });
}

#[test]
#[ignore = "needs real programs"]
fn plan_mode_and_folder_outlast_a_pause_an_attach_and_new() {
    on_each_version(|rig| {
        let folder = rig
            .scratch
            .write("project/inner/file", "")
            .parent()
            .unwrap()
            .to_owned();
        let id = rig.json(&["new", "work", "--workspace", "inner"])["session_id"]
            .as_str()
            .unwrap()
            .to_owned();
        let mut planning = crate::facade::saying(&id, "apple");
        planning["collaborationMode"] =
            crossdex_testkit::json!({ "mode": "plan", "settings": { "model": "alpha" } });
        rig.client().call("turn/start", planning);
        rig.wait_for("work", "activity", "idle");
        rig.sessions(&["pause", "work"]);
        rig.turn("work", "banana");
        let terminal = rig.terminal(&["resume", &id]);
        terminal.see(&footer(&folder));
        converse(rig, &terminal, "cherry three", "+cherry.");
        assert_eq!(rig.json(&["show", "work"])["settings"]["mode"], "plan");
        terminal.submit("/new");
        wait_for_reply_to(rig, &terminal, "thread/start", 1);
        converse(rig, &terminal, "damson four", "remembers damson.");
        assert_eq!(
            rig.json(&["list"])[0]["workspace"],
            folder.to_str().unwrap()
        );
    });
}
