//! The real TUI on a session, whether frames are forwarded or rebuilt.

use crossdex_testkit::{assert_has, eventually};

use crate::rig::{Rig, footer, in_every_mode, on_newest, versions};

pub const APPROVAL: &str = "Yes, proceed";
pub const CTRL_C: &str = "\x03";

#[test]
#[ignore = "needs real programs"]
fn turn_with_a_command_and_a_patch_is_there_on_the_next_attach() {
    in_every_mode(|rig| {
        let id = rig.session("work");
        let first = rig.attach(&id);
        first.submit("WORK please");
        first.see("work is done");
        assert_has(&first.screen(), &["ran-42", "made.txt", "patched line"]);
        assert_eq!(rig.scratch.read("project/made.txt"), "patched line\n");
        drop(first);

        let second = rig.attach(&id);
        second.see("work is done");
        assert_eq!(
            ["WORK please", "work is done"].map(|text| second.count(text)),
            [1, 1],
            "{}",
            second.screen()
        );
        assert_has(&second.screen(), &["ran-42", "patched line"]);
        let history = rig
            .client()
            .call("thread/resume", crossdex_testkit::json!({ "threadId": id }))
            .to_string();
        assert_has(
            &history,
            &["\"fileChange\"", "patched line", "all went well"],
        );
    });
}

#[test]
#[ignore = "needs real programs"]
fn approval_outlives_its_client_and_is_answered_from_another() {
    in_every_mode(|rig| {
        let id = rig.session("work");
        let first = rig.attach(&id);
        first.submit("ASK first");
        first.see(APPROVAL);
        drop(first);

        let [second, third] = [(); 2].map(|()| rig.terminal(&["resume", &id]));
        third.see(APPROVAL);
        second.see("touch allowed");
        assert!(!rig.scratch.path("project/allowed").exists());
        second.answer(APPROVAL, "y");
        third.see("work is done");
        assert!(rig.scratch.path("project/allowed").exists() && third.count(APPROVAL) == 0);
    });
}

#[test]
#[ignore = "needs real programs"]
fn turn_is_steered_and_interrupted() {
    in_every_mode(|rig| {
        let terminal = rig.attach(&rig.session("work"));
        terminal.submit("SLOW start");
        let answer = rig.model.slow_answer();
        answer.say(1..=2);
        terminal.see("line 1 of");
        terminal.submit("sideways now");
        let steered = || {
            rig.link
                .conversations()
                .iter()
                .flat_map(|all| &all.from_server)
                .any(|frame| frame["result"]["turnId"].is_string())
        };
        eventually(|| steered().then_some(()), || terminal.screen());
        answer.end();
        terminal.see("remembers SLOW+sideways.");
        rig.wait_for("work", "activity", "idle");
        assert_has(&rig.sessions(&["show", "work"]), &["Turns    1"]);

        terminal.submit("SLOW again");
        let answer = rig.model.slow_answer();
        answer.say(7..=8);
        terminal.see("line 7 of");
        terminal.press(CTRL_C);
        terminal.see("interrupted");
        eventually(
            || answer.is_abandoned().then_some(()),
            || "the model's request is still open".to_owned(),
        );
        assert_has(
            &rig.sessions(&["export", "work"]),
            &["line 8 of the answer", "*interrupted*"],
        );
    });
}

#[test]
#[ignore = "needs real programs"]
fn attaching_mid_answer_shows_all_of_it_once() {
    in_every_mode(|rig| {
        let id = rig.session("work");
        rig.sessions(&["send", "work", "SLOW start"]);
        let answer = rig.model.slow_answer();
        answer.say(1..=3);
        eventually(
            || {
                rig.sessions(&["logs", "work"])
                    .contains("line 3")
                    .then_some(())
            },
            String::new,
        );
        let terminal = rig.attach(&id);
        terminal.see("line 2 of");
        answer.say(4..=5);
        answer.end();
        terminal.see("the end");
        rig.wait_for("work", "activity", "idle");
        let counts = || {
            (1..=5)
                .map(|number| terminal.count(&format!("line {number} of")))
                .collect::<Vec<_>>()
        };
        eventually(
            || (counts() == [1; 5] && terminal.count("SLOW start") == 1).then_some(()),
            || terminal.screen(),
        );
    });
}

#[test]
#[ignore = "needs real programs"]
fn killed_host_loses_nothing_that_was_on_screen() {
    in_every_mode(|rig| {
        let id = rig.session("work");
        let first = rig.attach(&id);
        first.submit("apple first");
        first.see("remembers apple.");
        rig.wait_for("work", "activity", "idle");
        first.submit("SLOW second");
        let answer = rig.model.slow_answer();
        answer.say(1..=7);
        first.see("line 6 of");
        rig.end_host(9);
        let shown: Vec<_> = (1..=7)
            .map(|number| format!("line {number} of"))
            .filter(|line| first.count(line) > 0)
            .collect();
        drop(first);

        let second = rig.start().attach(&id);
        shown.iter().for_each(|line| second.see(line));
        second.submit("cherry third");
        second.see("remembers apple+SLOW+cherry.");
    });
}

#[test]
#[ignore = "needs real programs"]
fn newer_tui_reconnects_by_itself_after_a_restart() {
    on_newest(|rig| {
        let terminal = rig.attach(&rig.session("work"));
        terminal.submit("ASK first");
        terminal.see(APPROVAL);
        rig.end_host(9);
        rig.start().turn("work", "meanwhile elsewhere");
        terminal.see("remembers ASK+meanwhile.");
        terminal.submit("back again");
        terminal.see("remembers ASK+meanwhile+back.");
        assert!(!rig.scratch.path("project/allowed").exists());
    });
}

#[test]
#[ignore = "needs real programs"]
fn any_tui_works_with_any_agent() {
    let all = versions();
    for (agent, tui) in all
        .iter()
        .zip(all.iter().rev())
        .filter(|(agent, tui)| agent.version != tui.version)
    {
        let mut rig = Rig::new(agent);
        rig.tui = tui.clone();
        let terminal = rig
            .start()
            .terminal(&["-s", "read-only", "-a", "on-request"]);
        terminal.see(&footer(&rig.scratch.path("project")));
        terminal.submit("WORK please");
        terminal.see("patched line");
        terminal.answer(APPROVAL, "y");
        terminal.see("work is done");
        assert_eq!(rig.scratch.read("project/made.txt"), "patched line\n");
        rig.terminal(&["resume", "--last"]).see("ran-42");
        rig.check_frames();
    }
}
