//! Reading a job's changes and acting on them, with the keyboard alone. Git judges the results.

use base64::Engine;
use crossdex_testkit::{Browser, assert_has, eventually, json};

use super::reading::DOT;
use super::{at_both_widths, job, look};
use crate::rig::Rig;

const CHANGES: &str = "mkdir new; mv moved.txt new/; sed -i s/^5$/five/ new/moved.txt; rm long.txt; chmod +x run.sh; printf x >> dot.png; \
    sed -i s/old_name/new_name/ code.rs; seq 3 > Cargo.lock; head -c 200000 /dev/zero | tr '\\0' x > bundle.js";

fn review(browser: &Browser, id: &str) {
    browser.go(&format!("#/sessions/{id}/review"));
    browser.see("Load it again");
}

fn file(path: &str) -> String {
    format!(".file[data-path='{path}']")
}

fn numbers(count: u32) -> String {
    (1..=count).map(|number| format!("{number}\n")).collect()
}

fn with_files(rig: &Rig) {
    rig.scratch.write("project/moved.txt", numbers(40));
    rig.scratch.write("project/long.txt", "line\n".repeat(600));
    rig.scratch.write("project/run.sh", "true\n");
    rig.scratch.write(
        "project/code.rs",
        "// A comment\nfn main() {\n    let old_name = \"text\";\n}\n",
    );
    rig.scratch.write(
        "project/dot.png",
        base64::engine::general_purpose::STANDARD
            .decode(DOT)
            .unwrap(),
    );
    rig.commit();
}

#[test]
#[ignore = "needs real programs"]
fn files_show_their_kinds_and_keep_marks_and_comments() {
    at_both_widths(|rig, browser| {
        with_files(rig);
        review(browser, &job(rig, "work", CHANGES, &[]));
        assert_has(
            &rig.git(&["diff", "--shortstat", "main", "crossdex-work"]),
            &["7 files", "6 insertions", "602 deletions"],
        );
        look(
            browser,
            &[
                "7 files",
                "+6 −602",
                "moved.txt → new/moved.txt",
                "renamed",
                "deleted",
                "mode: plain → executable",
                "binary",
                "generated",
            ],
        );
        assert_eq!(browser.evaluate("[...document.querySelectorAll('.file > details:not([open])')].map((fold) => fold.parentNode.dataset.path)"), json!(["Cargo.lock", "long.txt"]));
        browser.operate(&format!("{} summary", file("Cargo.lock")));
        browser.wait_until(&format!(
            "document.querySelectorAll(\"{} .added\").length == 3",
            file("Cargo.lock")
        ));
        browser.see("Its lines are very long");

        browser.operate(".files li:nth-child(3) button");
        browser.write(
            &format!("{} .number", file("code.rs")),
            &format!("{0}{0}{0}{1}", Browser::DOWN, Browser::ENTER),
        );
        browser.press("Name it <b>better</b>");
        let shown = format!(
            "[...document.querySelectorAll(\"{} .added :is(.number span, .k, .s, mark)\")].map((part) => part.dataset.number ?? part.textContent).join('|')",
            file("code.rs")
        );
        assert_eq!(browser.evaluate(&shown), "|3|let|new_name|\"|text|\"");
        browser.tab_to(&format!("{} summary", file("dot.png")));
        browser.wait_until("[...document.querySelectorAll('.pictures img')].filter((image) => image.naturalWidth == 1).length == 2");
        look(browser, &["Before", "After"]);
        browser.operate(&format!("{} .viewed input", file("dot.png")));

        browser.reload();
        browser.see("code.rs:3 Name it <b>better</b>");
        browser.tab_to(&format!("{} summary", file("code.rs")));
        browser.wait_until("document.querySelector('.patch textarea')?.value == 'Name it <b>better</b>' && document.querySelector('.seen').innerText.includes('dot.png')");
        browser.write(&format!("{} .number", file("code.rs")), Browser::ENTER);
        browser.press("Say why");
        browser.operate(".comments .actions button");
        browser.see("remembers RUN+Deal.");
        assert_has(
            &rig.model.last_request().to_string(),
            &[
                r"code.rs, line 1:\n> // A comment\nSay why\n\ncode.rs, line 3:",
                "Name it <b>better</b>",
            ],
        );
        browser.operate("#heading a[href$='/review']");
        browser.wait_until("document.querySelector('.comments ul')?.children.length === 0");
    });
}

#[test]
#[ignore = "needs real programs"]
fn verdict_stands_beside_merge_and_only_what_was_read_lands() {
    at_both_widths(|rig, browser| {
        rig.commit();
        let remote = rig.scratch.path("remote.git");
        rig.git(&["init", "--bare", "--quiet", remote.to_str().unwrap()]);
        rig.git(&["remote", "add", "origin", remote.to_str().unwrap()]);
        let check = "echo looking-$((6*7)); while [ -e $HOME/hold ]; do sleep 0.1; done; ! ls bad";
        let id = job(rig, "work", "echo one > first", &["--check", check]);
        rig.turn("work", "RUN touch bad");
        review(browser, &id);
        look(
            browser,
            &["The check failed with code 1", "looking-42", "2 files"],
        );
        assert_eq!(
            browser.evaluate("document.querySelector('.verdict .primary')"),
            json!(null)
        );

        browser.operate(".scope summary");
        browser.write("[name=turn]", "Turn 1");
        browser.operate(".scope button");
        look(browser, &["This is turn 1 alone", "1 file", "+one"]);
        assert!(!browser.text().contains("Redo"));
        browser.operate(".undo button");
        look(browser, &["Took back the turn", "Redo"]);
        browser.operate("[name=redo]");
        look(browser, &["Brought back the turn", "The check failed"]);
        assert!(!browser.text().contains("Redo"));
        browser.operate(".undo button");
        look(
            browser,
            &[
                "Took back the turn “RUN touch bad”",
                "These files have not been checked",
            ],
        );
        rig.sessions(&["exec", "work", "--", "sh", "-c", "touch $HOME/hold"]);
        browser.operate(".recheck button");
        look(browser, &["The check is running", "looking-42"]);
        rig.sessions(&["exec", "work", "--", "sh", "-c", "rm $HOME/hold"]);
        browser.see("The check passed");

        browser.operate(".pushing summary");
        browser.write(
            ".pushing [name=branch]",
            &format!("shared{}", Browser::ENTER),
        );
        browser.see("to shared at origin");
        assert_eq!(
            rig.git(&[
                "--git-dir",
                remote.to_str().unwrap(),
                "show",
                "shared:first"
            ]),
            "one"
        );

        let read = browser.evaluate("document.querySelector('.merge [name=tree]').value");
        rig.turn("work", "RUN touch unread");
        look(browser, &["What you have read is out of date"]);
        let late = json!({ "key": "0".repeat(32), "fields": [["tree", read]] }).to_string();
        let reply = rig.api_as(
            crate::rig::TOKEN,
            "POST",
            &format!("/ui/sessions/{id}/merge"),
            &[("content-type", "application/json")],
            late,
        );
        assert_has(&reply.text(), &["have changed since that diff"]);
        browser.operate("[data-again]");
        browser.see("2 files");
        browser.operate(".merge .primary");
        look(browser, &["Merged into main", "It is merged."]);
        assert_eq!(
            rig.git(&["ls-tree", "--name-only", "main"]),
            "first\nunread"
        );
    });
}

#[test]
#[ignore = "needs real programs"]
fn conflicts_and_a_lost_branch_are_dealt_with_on_the_page() {
    at_both_widths(|rig, browser| {
        rig.commit();
        let text = job(rig, "text", "echo job > shared", &[]);
        let binary = job(rig, "binary", "printf 'job\\0' > data", &[]);
        rig.scratch.write("project/shared", "user\n");
        rig.scratch.write("project/data", "user\0");
        rig.commit();
        let resolve = |id: &str, name| {
            review(browser, id);
            look(browser, &["It conflicts with main."]);
            browser.operate(".resolve .primary");
            browser.see("remembers RUN+The.");
            rig.sessions(&["wait", name]);
        };
        resolve(&binary, "binary");
        review(browser, &binary);
        look(
            browser,
            &[
                "data had a conflict that no marker can show: the",
                "version is in place",
            ],
        );
        assert_has(&rig.refused(&["merge", "binary"]), &["no marker can show"]);
        rig.refused(&["rm", "binary"]);
        assert!(
            rig.log(&binary)
                .iter()
                .all(|event| event["data"]["fields"]["state"] != "merged")
        );
        assert!(!rig.run(&["usage", "--by", "token"]).contains("(none)"));

        resolve(&text, "text");
        review(browser, &text);
        look(browser, &["still have the markers"]);
        browser.operate(".resolve .primary");
        browser.see("remembers RUN+The+Conflict.");
        rig.turn("text", "RUN echo both > shared");
        rig.sessions(&["wait", "text"]);
        rig.git(&["branch", "--move", "trunk"]);
        review(browser, &text);
        look(browser, &["It has no branch to be merged into"]);
        browser.operate(".scope button");
        browser.see("Merge into trunk");
        browser.operate(".merge .primary");
        eventually(
            || (rig.git(&["show", "trunk:shared"]) == "both").then_some(()),
            || browser.text(),
        );
    });
}

#[test]
#[ignore = "needs real programs"]
fn work_that_fails_when_merged_or_is_unfinished_does_not_look_ready() {
    at_both_widths(|rig, browser| {
        rig.commit();
        let [_, second] = ["a", "b"].map(|name| {
            job(
                rig,
                name,
                &format!("touch {name}"),
                &["--check", "! ls a b"],
            )
        });
        rig.sessions(&["merge", "a"]);
        review(browser, &second);
        browser.operate(".merge .primary");
        look(
            browser,
            &[
                "The merged files failed the check",
                "Ask the agent to mend it",
            ],
        );
        browser.operate(".mend .primary");
        browser.see("Others' work has been merged into yours");

        rig.task(&[
            "--worktree",
            "--name",
            "cut",
            "--max-steps",
            "2",
            "LOOP echo x >> half",
        ]);
        let cut = rig.json(&["show", "cut"])["session_id"].take();
        review(browser, cut.as_str().unwrap());
        browser.see("Raise the limit");
        assert_eq!(
            browser.evaluate("document.querySelector('.merge')"),
            json!(null)
        );
        browser.go(&format!("#/batch/land?ids={}", cut.as_str().unwrap()));
        browser.operate("#batch .primary");
        browser.see("All of these are left out");
    });
}
