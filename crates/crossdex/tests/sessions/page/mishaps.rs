//! Lost links, lost replies, failed turns, and keys that stop working.

use crossdex_testkit::{Browser, json};

use super::{in_a_browser, link, opened, send};

const LOSE_THE_NEXT_REPLY: &str = "window.fetch = ((real) => async (path, options) => { const reply = await real(path, options); \
    if (options.method == 'POST') { window.fetch = real; throw new TypeError() } return reply })(fetch), 0";

#[test]
#[ignore = "needs real programs"]
fn draft_is_kept_and_what_is_tried_again_happens_once() {
    in_a_browser(|rig, browser| {
        browser.see("No sessions yet");
        rig.link.set_down(true);
        browser.click("a[href='#/new']");
        browser.see("Reconnecting");
        rig.link.set_down(false);
        browser.type_in("[name=text]", "  ");
        browser.click("#start .primary");
        browser.see("Say what it should do");
        browser.type_in("[name=text]", "apple");
        browser.go("#/");
        browser.see("Choose a session");
        browser.evaluate("history.back()");
        browser.wait_until("document.querySelector('[name=text]')?.value == '  apple'");
        browser.evaluate(LOSE_THE_NEXT_REPLY);
        browser.click("#start .primary");
        browser.see("cannot be reached");
        browser.reload();
        browser.click("#start .primary");
        browser.see("remembers apple.");
        let sessions = rig.json(&["list"]);
        assert_eq!(sessions.as_array().unwrap().len(), 1);

        let name = sessions[0]["name"].as_str().unwrap();
        rig.wait_for(name, "activity", "idle");
        browser.evaluate(LOSE_THE_NEXT_REPLY);
        send(browser, "banana");
        ["cannot be reached", "remembers apple+banana."]
            .into_iter()
            .for_each(|text| browser.see(text));
        browser.reload();
        browser.click("#send");
        browser.wait_until("text.value == ''");
        assert!(
            rig.turn(name, "cherry")
                .contains("remembers apple+banana+cherry.")
        );
    });
}

#[test]
#[ignore = "needs real programs"]
fn failure_and_retries_show() {
    in_a_browser(|rig, browser| {
        opened(rig, browser, "work");
        send(browser, "FAIL now");
        browser.wait_until("document.querySelector('a.session .state').textContent == 'failed'");
        send(browser, "BUSY now");
        browser.wait_until("document.querySelector('a.session .state').textContent == 'retrying' && /Retrying.*come back later/.test(steering.innerText)");
        browser.click("#interrupt");
        browser.wait_until("document.querySelector('a.session .state').textContent == 'interrupted' && !steering.innerText");
    });
}

#[test]
#[ignore = "needs real programs"]
fn signing_in_and_out_says_what_happened() {
    in_a_browser(|rig, browser| {
        let fresh_link = || {
            link(rig).replacen(
                &format!(":{}/", rig.port),
                &format!(":{}/", rig.link.port),
                1,
            )
        };
        let id = opened(rig, browser, "work");
        rig.sessions(&["send", "work", "ASK first"]);
        browser.type_in("#text", "private draft");
        browser.wait_until("document.title == '(1) crossdex'");
        rig.link.set_down(true);
        browser.click("#sign-out");
        browser.see("still works");
        assert_eq!(
            browser.evaluate("[document.title, sessionStorage.length, localStorage.length]"),
            json!(["crossdex", 0, 0])
        );
        browser.check_usable();
        rig.link.set_down(false);

        browser.go(&format!("#/sessions/{id}"));
        browser.wait_until("localStorage.length");
        let used = fresh_link();
        browser.open_another(&used);
        browser.see("Run this command?");
        browser.open("about:blank");
        rig.run(&["token", "revoke", "browser"]);
        browser.open(&used);
        browser.see("This link was used");

        browser.type_in(
            "[name=token]",
            &format!(
                "{}{}",
                rig.run(&["token", "add", "wall", "--scope", "watch"]),
                Browser::ENTER
            ),
        );
        browser.see("read-only");
        browser.open("about:blank");
        browser.open(&used);
        browser.see("This link was used");
        browser.go("#/new");
        browser.see("cannot start a session");
        browser.go(&format!("#/sessions/{id}"));
        browser.see("Run this command?");
        assert_eq!(browser.evaluate("[...document.querySelectorAll('main button, main textarea')].filter((one) => one.checkVisibility({ visibilityProperty: true })).length"), 0);
    });
}

#[test]
#[ignore = "needs real programs"]
fn reply_that_comes_after_leaving_and_returning_clears_only_what_was_sent() {
    in_a_browser(|rig, browser| {
        let id = opened(rig, browser, "work");
        browser.evaluate("window.fetch = ((real) => async (path, options) => { const reply = await real(path, options); \
            if (options.method == 'POST') await new Promise((go) => window.release = go); return reply })(fetch), 0");
        let leave_and_return = || {
            browser.go("#/");
            browser.see("Choose a session");
            browser.go(&format!("#/sessions/{id}"));
            browser.see("remembers apple.");
        };
        send(browser, "apple");
        leave_and_return();
        browser.type_in("#text", "banana");
        browser.evaluate("release()");
        browser.wait_until("text.value == 'banana'");
        leave_and_return();
        browser.wait_until("text.value == 'banana'");
    });
}

#[test]
#[ignore = "needs real programs"]
fn stalled_request_ends_in_an_error_and_a_slow_one_does_not() {
    super::at_both_widths(|rig, browser| {
        rig.commit();
        let id = super::job(
            rig,
            "slow",
            "touch new",
            &[
                "--check",
                "test ! -e $HOME/again || sleep 18; touch $HOME/again",
            ],
        );
        browser.go(&format!("#/sessions/{id}/review"));
        browser.operate(".recheck button");
        browser.see("The check is running");
        opened(rig, browser, "work");
        browser.evaluate("window.fetch = ((real) => (path, options) => path.endsWith('/send') \
            ? new Promise((_, fail) => options.signal.onabort = () => { window.fetch = real; fail(new Error()) }) : real(path, options))(fetch), 0");
        browser.write("#text", "apple");
        browser.operate("#send");
        ["The host has not answered", "The check passed."]
            .into_iter()
            .for_each(|text| browser.see(text));
        browser.operate("#send");
        browser.see("remembers apple.");
    });
}

#[test]
#[ignore = "needs real programs"]
fn link_that_met_no_network_can_be_tried_again() {
    in_a_browser(|rig, browser| {
        browser.click("#sign-out");
        browser.see("Or paste a token");
        rig.link.set_down(true);
        browser.go(&format!("#{}", link(rig).split_once('#').unwrap().1));
        browser.see("cannot be reached");
        rig.link.set_down(false);
        browser.click("#link-again");
        browser.see("No sessions yet");
    });
}

/// The routes are read from the crate's source, so that a new one is tried too.
#[test]
#[ignore = "needs real programs"]
fn watcher_is_refused_every_post_and_every_file() {
    crate::rig::on_newest(|rig| {
        let id = rig.session("work");
        let token = rig.run(&["token", "add", "wall", "--scope", "watch"]);
        let source = include_str!("../../../../web/src/lib.rs");
        let mut tried = 0;
        for route in source
            .split(".route(")
            .skip(1)
            .filter(|route| !route.contains("sign_in::"))
        {
            let Some(path) = route
                .split('"')
                .nth(1)
                .filter(|path| path.starts_with("/ui/"))
            else {
                continue;
            };
            let shows_files = [
                "/diff",
                "/file",
                "/verdict",
                "/defaults",
                "{action}",
                "{key}",
            ]
            .iter()
            .any(|end| path.ends_with(end));
            let address = ["{id}", "{key}", "{approval}"]
                .iter()
                .fold(path.replace("{action}", "land"), |path, part| {
                    path.replace(part, &id)
                });
            for (method, _) in [("POST", route.contains("post(")), ("GET", shows_files)]
                .iter()
                .filter(|(_, applies)| *applies)
            {
                let reply = rig.api_as(
                    &token,
                    method,
                    &address,
                    &[("content-type", "application/json")],
                    "{}",
                );
                assert_eq!(reply.status(), 403, "{method} {path}");
                tried += 1;
            }
        }
        assert!(tried > 30, "{tried}");
    });
}
