//! Starting jobs and triggers, and going on after a limit, with the keyboard alone.

use crossdex_testkit::{Browser, json};

use super::{at_both_widths, job, look};

#[test]
#[ignore = "needs real programs"]
fn new_has_the_projects_defaults_and_all_that_a_job_takes() {
    at_both_widths(|rig, browser| {
        rig.trust_the_project();
        rig.scratch.write(
            "project/.crossdex.toml",
            "[job]\ncheck = 'test -e first'\nretries = 2\n[sandbox]\nhosts = ['pypi.test']\n",
        );
        rig.commit();
        job(rig, "before", "touch first", &[]);
        browser.operate("a[href='#/new']");
        look(browser, &["The project allows pypi.test."]);
        let values =
            "['check', 'retries', 'cost', 'time'].map((name) => start.elements[name].value).join()";
        assert_eq!(browser.evaluate(values), "test -e first,2,$10,2h");
        assert_eq!(
            browser.evaluate("[...start.elements.agent1.options].map((one) => one.value)"),
            json!(["codex"])
        );

        browser.write("[name=text]", "RUN cp first second");
        browser.write("[name=workspace]", &format!("~{}", Browser::TAB));
        browser.wait_until(&format!("{values} == ',,$10,2h'"));
        browser.write(
            "[name=workspace]",
            &format!("{}{}", rig.scratch.path("project").display(), Browser::TAB),
        );
        browser.write("[name=name]", "next");
        browser.write("[name=retries]", "0");
        browser.operate("#reviewing summary");
        browser.write("[name=reviewers-model]", "beta");
        browser.operate("#following summary");
        browser.write("[name=after]", "before");
        browser.operate("#limits summary");
        browser.write("[name=steps]", "40");
        browser.write("[name=hosts]", "a.test, b.test:443");
        look(browser, &[]);
        browser.operate("#start .primary");
        browser.see("work is done");
        rig.wait_for("next", "state", "failed");
        assert!(rig.workspace_of("next").join("second").exists());
        let next = rig.json(&["show", "next"]);
        let plan = &next["job"]["plan"];
        assert_eq!(
            json!([plan["check"], plan["retries"], plan["review"]["model"]]),
            json!(["test -e first", 0, "beta"])
        );
        assert_eq!(
            json!([
                next["limits"]["turn_steps"],
                next["confinement"]["own"]["hosts"]
            ]),
            json!([40.0, ["a.test", "b.test:443", "pypi.test"]])
        );
        browser.operate("#heading a[href$='/review']");
        look(
            browser,
            &[
                "The reviewer gave no clear verdict",
                "beta remembers",
                "Merge it although it has not passed",
            ],
        );
    });
}

#[test]
#[ignore = "needs real programs"]
fn limit_is_raised_where_it_was_met() {
    at_both_widths(|rig, browser| {
        rig.price("");
        rig.run(&["reload"]);
        let id = rig.json(&["new", "work", "--max-cost", "2"])["session_id"].take();
        browser.go(&format!("#/sessions/{}", id.as_str().unwrap()));
        browser.write("#text", "LOOP true");
        browser.operate("#send");
        browser.see("The turn failed");
        assert_eq!(
            browser.evaluate("/cost limit\\s+\\$2.00/.test(heading.innerText)"),
            true,
            "{}",
            browser.text()
        );
        look(browser, &["Stopped at the session's cost limit of $2."]);
        browser.write(".going-on input", &format!("5{}", Browser::ENTER));
        browser.see("remembers LOOP+Go.");
    });
}

#[test]
#[ignore = "needs real programs"]
fn trigger_is_added_run_paused_and_deleted() {
    at_both_widths(|rig, browser| {
        rig.commit();
        browser.operate("#to-triggers");
        browser.operate("a[href='#/triggers/new']");
        browser.write("[name=name]", "nightly");
        browser.write("[name=cron]", "0 3 29 2");
        browser.write("[name=text]", "RUN touch made");
        browser.operate("#trigger .primary");
        look(browser, &["it has 4 fields"]);
        browser.write("[name=cron]", &format!("0 3 29 2 *{}", Browser::ENTER));
        look(browser, &["Next:", "It has had no run."]);
        browser.operate("[value=run]");
        look(browser, &["Run 1, by hand", "done · nightly-1"]);
        assert_eq!(
            rig.git(&["ls-tree", "--name-only", "crossdex-nightly-1"]),
            "made"
        );

        browser.operate("#to-triggers");
        browser.see("Last run");
        browser.operate("[value=pause]");
        look(browser, &["Resume"]);
        assert!(rig.run(&["trigger"]).contains("paused"));
        browser.operate("a[href='#/triggers/new']");
        browser.write("[name=name]", "ci");
        browser.write("[name=cause]", "When GitH");
        browser.write("[name=text]", "SAY {{payload}}");
        browser.operate("#trigger .primary");
        look(browser, &["not shown again: whsec_", "/webhook"]);
        browser.operate(".deletion summary");
        browser.operate("[value=delete]");
        browser.see("The trigger is deleted");
        assert!(!rig.run(&["trigger"]).contains("github"));
    });
}
