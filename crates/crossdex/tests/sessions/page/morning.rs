//! The list after a night's jobs, and landing or discarding several, with the keyboard alone. Git judges what has landed.

use crossdex_testkit::json;

use super::{at_both_widths, job, look};
use crate::model::SlowAnswer;
use crate::rig::Rig;

const CHECK: [&str; 2] = ["--check", "test ! -e bad"];

/// Leaves a job in each group. Gives the id of the one that failed, and the answer that keeps one at work.
fn leave_a_night(rig: &Rig) -> (String, SlowAnswer) {
    rig.commit();
    let red = job(rig, "red", "echo mine > bad", &CHECK);
    for (name, command) in [
        ("first", "echo 1 > shared"),
        ("clash", "echo 2 > shared"),
        ("second", "seq 3 > other"),
    ] {
        job(rig, name, command, &CHECK);
    }
    rig.sessions(&["new", "asking", "--worktree"]);
    rig.sessions(&["send", "asking", "ASK first"]);
    rig.task(&["--detach", "--worktree", "--name", "busy", "SLOW job"])
        .succeeded();
    let answer = rig.model.slow_answer();
    rig.task(&[
        "--detach",
        "--worktree",
        "--name",
        "later",
        "--after",
        "busy",
        "apple",
    ])
    .succeeded();
    (red, answer)
}

#[test]
#[ignore = "needs real programs"]
fn list_opens_on_what_needs_the_user_and_lands_and_discards_several() {
    at_both_widths(|rig, browser| {
        let (red, _answer) = leave_a_night(rig);
        let groups = "[...document.querySelectorAll('#sessions section')].map((group) => [group.id.slice(6), ...[...group.querySelectorAll('strong')].map((title) => title.textContent)].join(' '))";
        let see_groups =
            |wanted| browser.wait_until(&format!("JSON.stringify({groups}) == '{wanted}'"));
        see_groups(json!([
            "needs-you asking red",
            "ready second clash first",
            "at-work busy",
            "queued later"
        ]));
        look(
            browser,
            &["check failed", "+3 −0 check passed", "codex:alpha"],
        );

        browser.operate("#group-ready [data-all]");
        browser.operate("#chosen .primary");
        look(browser, &["Land these jobs", "1 file +3 −0"]);
        browser.operate("#batch .primary");
        look(
            browser,
            &[
                "2 of 3 done, 1 refused",
                "Merged into main",
                "main conflicts with it in shared",
            ],
        );
        assert!(!browser.text().contains("--resolve"));
        assert_eq!(
            rig.git(&["ls-tree", "--name-only", "main"]),
            "other\nshared"
        );
        assert_eq!(rig.git(&["show", "main:shared"]), "1");

        browser.operate("#to-sessions");
        see_groups(json!([
            "needs-you asking clash red",
            "at-work busy",
            "queued later",
            "merged second first"
        ]));
        browser.operate(&format!("#row-{red} input"));
        browser.operate("#chosen .bad");
        look(
            browser,
            &["Discard these jobs", "1 file +1 −0", "To get it back"],
        );
        browser.operate("#batch .bad");
        look(browser, &["1 of 1 done", "Discarded."]);
        browser.operate("#to-sessions");
        browser.operate("a[href='#/discarded']");
        look(browser, &["Discarded work", "echo mine"]);
        browser.operate(".results a");
        browser.write("[name=text]", "RUN cp bad back");
        browser.write("[name=name]", "again");
        browser.operate("#start .primary");
        browser.see("work is done");
        assert_eq!(
            std::fs::read_to_string(rig.workspace_of("again").join("back")).unwrap(),
            "mine\n"
        );
    });
}

#[test]
#[ignore = "needs real programs"]
fn unnamed_session_has_one_title_and_deleting_it_at_work_takes_a_word() {
    super::in_a_browser(|rig, browser| {
        let id = rig.json(&["new"])["session_id"]
            .as_str()
            .unwrap()
            .to_owned();
        rig.turn(&id, "SAY its title");
        rig.sessions(&["send", &id, "SLOW on"]);
        let _answer = rig.model.slow_answer();
        browser.click("#to-requests");
        browser
            .wait_until("document.querySelector('#by-session a')?.textContent == 'SAY its title'");
        browser.go(&format!("#/sessions/{id}/manage"));
        browser.click(".deletion summary");
        look(
            browser,
            &["This deletes SAY its title and", "It is at work just now"],
        );
        browser.click("[name=at-work]");
        browser.click(".deletion button");
        browser.see("SAY its title is deleted");
        browser.click("#to-requests");
        browser.see("(deleted)");
        browser.wait_until("!document.querySelector('#by-session a')");
    });
}
