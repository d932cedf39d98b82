//! The web page in a real browser.

mod approving;
mod jobs;
mod mishaps;
mod morning;
mod notices;
mod reach;
mod reading;
mod requests;
mod review;
mod starting;

use crossdex_testkit::{Browser, Link, Value, assert_has, eventually, json};

use crate::rig::{Rig, footer, on_newest};
use crate::tui::APPROVAL;

const HOSTILE: &str = "<script>window.hit=1</script><img src=x onerror=window.hit=1>";

fn link(rig: &Rig) -> String {
    serde_json::from_str::<Value>(&rig.run(&["status", "--json"])).unwrap()["page"]
        .as_str()
        .unwrap()
        .to_owned()
}

/// Through a link that can be cut.
fn signed_in(rig: &Rig, through: &Link) -> Option<Browser> {
    let browser = Browser::new(&rig.scratch)?;
    browser.open(&link(rig).replacen(
        &format!(":{}/", rig.port),
        &format!(":{}/", through.port),
        1,
    ));
    browser.see("Sign out");
    Some(browser)
}

/// Runs a scenario on the newest Codex, in Chromium, signed in through `rig.link`.
fn in_a_browser(scenario: impl FnOnce(&mut Rig, &Browser)) {
    on_newest(|rig| {
        if let Some(browser) = signed_in(rig, &rig.link) {
            scenario(rig, &browser);
            assert_eq!(browser.complaints(), [""; 0]);
        }
    });
}

/// The same on a desktop's width in the light, and on a phone's in the dark.
fn at_both_widths(scenario: impl Fn(&mut Rig, &Browser)) {
    for (width, scheme) in [(1280, "light"), (390, "dark")] {
        in_a_browser(|rig, browser| {
            println!("at {width} px");
            browser.resize(width, 780);
            browser.prefer(scheme);
            scenario(rig, browser);
        });
    }
}

/// Waits for each text, and has the view judged. `CROSSDEX_TEST_PICTURES` names a folder for a picture of it.
#[track_caller]
fn look(browser: &Browser, texts: &[&str]) {
    for text in texts {
        browser.see(text);
    }
    assert!(
        !browser.text().contains("crossdex sessions"),
        "{}",
        browser.text()
    );
    if let Some(folder) = std::env::var_os("CROSSDEX_TEST_PICTURES") {
        let place = std::panic::Location::caller();
        let file = std::path::Path::new(place.file())
            .file_stem()
            .unwrap()
            .display();
        browser.screenshot(&std::path::Path::new(&folder).join(format!(
            "{file}-{}-{}.png",
            place.line(),
            browser.evaluate("innerWidth")
        )));
    }
    browser.check_usable();
}

/// Runs a job of real Codex's in a worktree, in which it runs this command. Gives its id.
fn job(rig: &Rig, name: &str, command: &str, flags: &[&str]) -> String {
    rig.task(
        &[
            &["--worktree", "--name", name, &format!("RUN {command}")],
            flags,
        ]
        .concat(),
    );
    rig.json(&["show", name])["session_id"]
        .as_str()
        .unwrap()
        .to_owned()
}

/// Makes a session, and shows it.
fn opened(rig: &Rig, browser: &Browser, name: &str) -> String {
    let id = rig.session(name);
    browser.go(&format!("#/sessions/{id}"));
    browser.wait_until(&format!(
        "document.querySelector('main h1')?.textContent == '{name}'"
    ));
    id
}

fn send(browser: &Browser, text: &str) {
    browser.type_in("#text", text);
    browser.click("#send");
}

#[test]
#[ignore = "needs real programs"]
fn browser_follows_the_tuis_turn_approves_its_patch_and_goes_on() {
    on_newest(|rig| {
        let Some(browser) = signed_in(rig, &Link::to(rig.port)) else {
            return;
        };
        let terminal = rig.terminal(&["-s", "read-only", "-a", "on-request"]);
        terminal.see(&footer(&rig.scratch.path("project")));
        terminal.submit("WORK please");
        terminal.see(APPROVAL);
        browser.see("needs approval");
        browser.click("a.session");
        ["ran-42", "+patched line", "Make these changes?"]
            .iter()
            .for_each(|text| browser.see(text));
        assert_eq!(
            browser.evaluate("document.querySelector('.diff ins').textContent"),
            "+patched line"
        );
        browser.click("button[value=APPROVE]");
        browser.see("work is done");
        terminal.see("work is done");
        // The screen may be half drawn.
        eventually(
            || (terminal.count(APPROVAL) == 0).then_some(()),
            || terminal.screen(),
        );
        assert_eq!(rig.scratch.read("project/made.txt"), "patched line\n");

        let is_idle = || {
            eventually(
                || {
                    (browser.evaluate("document.getElementById('send').textContent") == "Send")
                        .then_some(())
                },
                || browser.text(),
            )
        };
        is_idle();
        let said = format!(
            "SAY **strong** {HOSTILE} [a](javascript:window.hit=1) ![b](http://images.test/b.png) said-it"
        );
        browser.type_in("#text", &format!("{said}{}", Browser::ENTER));
        browser.see("Image: b");
        terminal.see("said-it");
        is_idle();
        browser.type_in(
            "#text",
            &format!("RUN echo '{HOSTILE}' out$((6*7)){}", Browser::ENTER),
        );
        browser.see(&format!("{HOSTILE} out42"));
        is_idle();
        let shown = browser.text();
        assert_eq!(shown.matches(HOSTILE).count(), 5, "{shown}");
        let live = "[window.hit ?? 0, document.querySelectorAll('main script, main img, main a[href^=j]').length, document.cookie, location.hash.includes('code')]";
        assert_eq!(browser.evaluate(live), json!([0, 0, "", false]));
        assert_eq!(
            browser.evaluate("document.querySelector('.message strong').textContent"),
            "strong"
        );
        assert!(
            rig.scratch
                .outside
                .received()
                .iter()
                .all(|asked| !asked.line.contains("images.test"))
        );

        browser.click("#to-requests");
        ["alpha", "Cache hits", "unknown"]
            .iter()
            .for_each(|text| browser.see(text));
        assert_eq!(
            browser.evaluate("document.querySelectorAll('figure svg').length"),
            3
        );
        assert_eq!(browser.complaints(), [""; 0]);
    });
}

#[test]
#[ignore = "needs real programs"]
fn phone_starts_steers_and_interrupts_and_misses_nothing_over_a_drop() {
    on_newest(|rig| {
        let through = Link::to(rig.port);
        let Some(browser) = signed_in(rig, &through) else {
            return;
        };
        browser.resize(390, 760);
        browser.click("a[href='#/new']");
        browser.type_in("[name=text]", "SLOW start");
        browser.type_in("[name=name]", &format!("work{}", Browser::ENTER));
        let answer = rig.model.slow_answer();
        answer.say(1..=2);
        browser.see("line 2 of");
        through.set_down(true);
        answer.say(3..=4);
        browser.see("Reconnecting");
        through.set_down(false);
        browser.see("line 4 of");
        browser.type_in("#text", "sideways now");
        browser.click("#send");
        // It shows as waiting only for a moment, if Codex drops the answer under way for it.
        browser.see("sideways now");
        answer.end();
        browser.see("remembers SLOW+sideways.");
        assert_eq!(
            (1..=4)
                .map(|number| browser.text().matches(&format!("line {number} of")).count())
                .collect::<Vec<_>>(),
            [1; 4]
        );
        assert_eq!(
            browser.evaluate("document.documentElement.scrollWidth"),
            390
        );

        rig.wait_for("work", "activity", "idle");
        rig.sessions(&["send", "work", "ASK first"]);
        browser.see("Run this command?");
        let is_on_decline = || browser.evaluate("document.activeElement.value") == "REJECT";
        assert!((0..60).any(|_| is_on_decline() || {
            browser.press(Browser::TAB);
            false
        }));
        browser.press(Browser::ENTER);
        browser.see("declined");
        rig.wait_for("work", "activity", "idle");
        assert_has(&rig.sessions(&["logs", "work"]), &["by browser]"]);
        rig.sessions(&["send", "work", "SLOW again"]);
        let _answer = rig.model.slow_answer();
        browser.click("#interrupt");
        browser.see("Interrupted");
        assert!(!rig.scratch.path("project/allowed").exists());

        rig.run(&["token", "revoke", "browser"]);
        browser.see("Or paste a token");
        browser.type_in(
            "[name=token]",
            &format!(
                "{}{}",
                rig.run(&["token", "add", "wall", "--scope", "watch"]),
                Browser::ENTER
            ),
        );
        browser.see("Interrupted");
        eventually(
            || (!browser.text().contains("Send")).then_some(()),
            || browser.text(),
        );
        assert_eq!(browser.complaints(), [""; 0]);
    });
}

#[test]
#[ignore = "needs real programs"]
fn link_works_once_and_opens_nothing_itself() {
    on_newest(|rig| {
        let link = link(rig);
        let code = link.split_once("#code=").unwrap().1;
        let list = |token: &str| rig.api_as(token, "GET", "/ui/sessions", &[], "").status();
        let sign_in = |headers| rig.api_as(code, "POST", "/ui/sign-in", headers, "");
        assert_eq!(
            [
                list(code),
                sign_in(&[("origin", "http://127.0.0.1:1")]).status()
            ],
            [401, 403]
        );
        let signed_in = sign_in(&[]);
        assert_eq!(signed_in.header("set-cookie"), None);
        assert_eq!(
            [
                list(signed_in.json()["key"].as_str().unwrap()),
                sign_in(&[]).status()
            ],
            [200, 401]
        );
        let page = rig.api_as("", "GET", "/ui", &[], "");
        assert_has(
            page.header("content-security-policy").unwrap(),
            &["default-src 'none'", "frame-ancestors 'none'"],
        );
    });
}

#[test]
#[ignore = "needs real programs"]
fn question_keeps_what_was_typed_and_takes_one_answer() {
    on_newest(|rig| {
        rig.scratch.write(
            "home/.codex/config.toml",
            "features.default_mode_request_user_input = true",
        );
        let Some(browser) = signed_in(rig, &Link::to(rig.port)) else {
            return;
        };
        rig.sessions(&["send", &rig.session("work"), "CHOOSE one"]);
        browser.open(&format!(
            "http://{}/",
            browser.evaluate("location.host").as_str().unwrap()
        ));
        browser.click("a.session");
        browser.click("input[value=Red]");
        browser.type_in(".approval input[type=text]", "Green");
        assert_has(
            &rig.sessions(&["show", "work"]),
            &["the agent asks: Which colour?"],
        );
        rig.sessions(&["send", "work", "meanwhile"]);
        browser.see("take it up: meanwhile");
        browser.click("button[value=APPROVE]");
        rig.wait_for("work", "activity", "idle");
        assert_has(
            &rig.model.last_request().to_string(),
            &[r#"{\"colour\":{\"answers\":[\"Green\"]}}"#],
        );
        browser.see("Which colour? Answered in the user's own words.");
    });
}
