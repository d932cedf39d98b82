//! Starting, managing, reviewing and merging.

use crossdex_testkit::{Browser, assert_has, json};

use super::{in_a_browser, opened, send, signed_in};
use crate::acp_agents::opencode;
use crate::rig::{Rig, versions};

/// From the form to the merge.
pub(super) fn main_path(rig: &Rig, browser: &Browser) {
    rig.commit();
    browser.click("a[href='#/new']");
    browser.type_in("[name=text]", "RUN echo '<b>new</b>' > new.txt");
    browser.type_in("[name=name]", "A title with spaces");
    browser.click("[name=worktree]");
    browser.click("#start .primary");
    browser.see("work is done");
    browser.wait_until(
        "document.querySelector('#heading').innerText.match(/A title with spaces\\s+done/)",
    );
    send(browser, "SAY and more");
    browser.wait_until("document.querySelectorAll('.source').length == 2 && document.querySelector('#send').textContent == 'Send'");
    rig.sessions(&["wait", "--all"]);
    browser.click("#heading a[href$='/review']");
    browser.see("+<b>new</b>");
    browser.check_usable();
    browser.click(".merge .primary");
    browser.see("Merged into main");
    assert_eq!(rig.scratch.read("project/new.txt"), "<b>new</b>\n");
}

#[test]
#[ignore = "needs real programs"]
fn phone_starts_reviews_and_merges_an_acp_agents_job() {
    let Some(rig) = versions().first().and_then(opencode) else {
        return;
    };
    let Some(browser) = signed_in(&rig, &rig.link) else {
        return;
    };
    browser.resize(390, 760);
    rig.commit();
    browser.check_usable();
    browser.click("a[href='#/new']");
    browser.type_in("[name=text]", "PATCH it");
    browser.type_in("[name=agent1]", "opencode");
    browser.click("[name=access] [value=ask]");
    browser.click("[name=worktree]");
    browser.check_usable();
    browser.click("#start .primary");
    browser.see("Make these changes?");
    browser.check_usable();
    browser.click("button[value=APPROVE]");
    browser.see("work is done");
    rig.sessions(&["wait", "--all"]);
    browser.click("#heading a[href$='/review']");
    browser.see("+patched line");
    browser.click(".merge .primary");
    browser.see("Merged into main");
    assert_has(&rig.scratch.read("project/made.txt"), &["patched line"]);
}

#[test]
#[ignore = "needs real programs"]
fn race_is_compared_and_only_what_was_read_is_merged_or_discarded() {
    super::at_both_widths(|rig, browser| {
        rig.commit();
        std::os::unix::fs::symlink(rig.scratch.path("project"), rig.scratch.path("home/proj"))
            .unwrap();
        browser.operate("a[href='#/new']");
        browser.write(
            "[name=text]",
            "RUN basename $(git branch --show-current) > who",
        );
        browser.write("[name=workspace]", "~/proj");
        browser.write("[name=name]", "job");
        browser.operate("#limits summary");
        browser.rewrite("[name=time]", "soon");
        browser.operate("#race summary");
        browser.operate("#start .primary");
        browser.see("give a time with its unit");
        browser.rewrite("[name=time]", "30m");
        browser.write("[name=model2]", "beta");
        browser.operate("#start .primary");
        // A file is loaded as it comes near the window.
        let read_both = || {
            for (place, text) in [(0, "+crossdex-job-1"), (1, "+crossdex-job-2")] {
                let file = format!("document.querySelectorAll('.file')[{place}]");
                browser.wait_until(&format!(
                    "({file}?.scrollIntoView(), document.body.innerText.includes('{text}'))"
                ));
            }
        };
        read_both();
        let second = rig.json(&["show", "job-2"]);
        assert_eq!(
            [
                &second["settings"]["model"],
                &second["limits"]["turn_seconds"]
            ],
            [&json!("beta"), &json!(1800.0)]
        );
        browser.write(
            "[name=command]",
            &format!("grep -q job-2 who{}", Browser::ENTER),
        );
        browser.see("job-1 failed the check");
        browser.see("passed");
        read_both();
        browser.rewrite("[name=command]", &format!("true{}", Browser::ENTER));
        browser.see("would replace their own check");
        browser.reload();
        super::look(
            browser,
            &[
                "The check failed with code 1",
                "0 of 1 (0%)",
                "1 of 1 (100%)",
            ],
        );

        rig.turn("job-2", "RUN touch unread");
        assert_eq!(rig.json(&["show", "job-2"])["check"]["exit_code"], 0);
        browser.see("What you have read is out of date");
        browser.operate("[data-again].primary");
        browser.see("unread");
        browser.operate("section:last-child .merge .primary");
        browser.see("Merged into main");
        assert_eq!(rig.scratch.read("project/who"), "crossdex-job-2\n");
        browser.reload();
        super::look(browser, &["It is merged.", "job-2 is merged already"]);
        browser.operate("section:first-child .deletion summary");
        browser.operate("section:first-child .deletion button");
        browser.see("job-1 is deleted");
        assert_eq!(rig.json(&["list"]).as_array().unwrap().len(), 1);
    });
}

#[test]
#[ignore = "needs real programs"]
fn session_is_renamed_limited_forked_archived_and_deleted() {
    in_a_browser(|rig, browser| {
        let id = opened(rig, browser, "work");
        send(browser, "/rename other");
        browser.see("Renamed to other");
        send(browser, "/compact");
        browser.see("The page has no /compact");
        assert_eq!(rig.model.fake.requests().len(), 0);
        browser.click("a[href$='/manage']");
        browser.click("#model option:last-child");
        browser.check_usable();
        browser.click("#model button");
        browser.see("next turn is on beta");
        assert_has(&rig.turn("other", "apple"), &["beta remembers apple."]);
        browser.type_in("[name=steps]", &format!("7{}", Browser::ENTER));
        browser.see("7 steps a turn");
        browser.retype(
            "#rename input",
            &format!("<b>My</b> work{}", Browser::ENTER),
        );
        browser.wait_until("document.querySelector('main h1')?.textContent == '<b>My</b> work'");
        browser.click("#archive button");
        browser.see("No sessions yet");
        browser.click("#archived");
        browser.wait_until("document.querySelector('a.session')");
        browser.type_in("#fork [name=name]", &format!("copy{}", Browser::ENTER));
        browser.see("beta remembers apple.");
        assert_eq!(rig.json(&["show", "copy"])["parent_session_id"], id);
        rig.sessions(&["rm", "copy"]);
        browser.see("There is no such session");
        browser.wait_until("!document.querySelector('#composer')");
        browser.go(&format!("#/sessions/{id}/manage"));
        browser.click(".deletion summary");
        browser.click(".deletion button");
        browser.see("<b>My</b> work is deleted");
        assert_eq!(
            rig.api("GET", &format!("/sessions/{id}"), &[], "").status(),
            404
        );
    });
}

#[test]
#[ignore = "needs real programs"]
fn conversation_is_handed_to_another_agent() {
    let Some(rig) = versions().first().and_then(opencode) else {
        return;
    };
    let Some(browser) = signed_in(&rig, &rig.link) else {
        return;
    };
    opened(&rig, &browser, "work");
    rig.turn("work", "SAY a secret word");
    browser.click("a[href$='/manage']");
    browser.type_in("[name=agent1]", "opencode");
    browser.click("#fork button");
    browser.see("outside Codex's sandbox");
    send(&browser, "SAY taken over");
    browser.wait_until("document.querySelectorAll('.source').length == 2");
    assert_has(
        &rig.model.last_request().to_string(),
        &["a secret word", "\"bash\""],
    );
}

#[test]
#[ignore = "needs real programs"]
fn entrant_that_cannot_be_made_does_not_stop_the_race() {
    in_a_browser(|rig, browser| {
        rig.commit();
        browser.click("a[href='#/new']");
        browser.type_in("[name=text]", "apple");
        browser.type_in("[name=name]", "job");
        browser.click("#race summary");
        browser.type_in("[name=agent2]", "codex");
        browser.type_in("[name=own2]", "betta");
        browser.click("#start .primary");
        browser.see("job-2 did not start");
        rig.wait_for("job-1", "last_turn_status", "completed");
        assert_eq!(rig.json(&["list"]).as_array().unwrap().len(), 1);
    });
}
