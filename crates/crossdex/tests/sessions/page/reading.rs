//! Reading a transcript while it changes.

use base64::Engine;
use crossdex_testkit::{assert_has, json};

use super::{in_a_browser, opened, send};
use crate::rig::TOKEN;

pub(super) const DOT: &str = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mP8z8BQDwAEhQGAhKmMIQAAAABJRU5ErkJggg==";

#[test]
#[ignore = "needs real programs"]
fn growing_text_keeps_the_selection_and_the_scrolling_and_is_sent_once() {
    in_a_browser(|rig, browser| {
        let id = opened(rig, browser, "work");
        let mut updates = rig
            .api_as(TOKEN, "GET", &format!("/ui/sessions/{id}"), &[], "")
            .lines();
        send(browser, "SLOW start");
        let answer = rig.model.slow_answer();
        answer.say(1..=2);
        browser.see("line 2 of");
        browser.evaluate("getSelection().selectAllChildren(document.querySelector('.message p'))");
        answer.say(3..=4);
        browser.see("line 4 of");
        answer.say(5..=5);
        let sent: String = updates
            .by_ref()
            .take_while(|update| !update.contains("line 5 of"))
            .collect();
        assert_eq!(sent.matches("line 1 of").count(), 1);
        answer.end();
        browser.see("Source");
        assert_eq!(
            browser.evaluate("getSelection().toString().trim()"),
            "line 1 of the answer"
        );

        rig.wait_for("work", "activity", "idle");
        send(
            browser,
            "RUN sleep 1; seq 100; until [ -e go ]; do sleep 0.1; done; seq 101 9000",
        );
        browser.see("99\n100");
        browser.click(".card pre");
        browser.evaluate("document.querySelector('.card pre').scrollTop = 50");
        rig.scratch.write("project/go", "");
        ["8999\n9000", "work is done"]
            .into_iter()
            .for_each(|text| browser.see(text));
        assert_eq!(
            browser.evaluate("document.querySelector('.card pre').scrollTop"),
            50
        );
    });
}

#[test]
#[ignore = "needs real programs"]
fn image_is_attached_and_shown() {
    in_a_browser(|rig, browser| {
        rig.end_host(15);
        rig.scratch.write(
            "home/crossdex/config.toml",
            "[models.alpha]\nimages = true\n",
        );
        rig.start();
        opened(rig, browser, "work");
        let file = rig.scratch.write(
            "dot.png",
            base64::engine::general_purpose::STANDARD
                .decode(DOT)
                .unwrap(),
        );
        browser.type_in("#images", file.to_str().unwrap());
        browser.see("Remove dot.png");
        browser.click("#attached");
        browser.type_in("#images", file.to_str().unwrap());
        browser.see("Remove dot.png");
        send(browser, "look");
        browser.wait_until(
            "document.querySelector('.user img')?.naturalWidth == 1 && attached.hidden",
        );
        rig.wait_for("work", "activity", "idle");
        assert_has(
            &rig.model.last_request().to_string(),
            &["data:image/png;base64,"],
        );
    });
}

#[test]
#[ignore = "needs real programs"]
fn place_in_a_long_transcript_is_kept_over_a_restart() {
    let Some(mut rig) = crate::acp_scripted::scripted() else {
        return;
    };
    let Some(browser) = super::signed_in(&rig, &rig.link) else {
        return;
    };
    let call = |number| json!({ "sessionUpdate": "tool_call", "toolCallId": format!("c{number}"), "title": "a call", "status": "completed" });
    let script: Vec<_> = (0..227).map(call).chain([json!("end")]).collect();
    rig.turn("work", &json!(script).to_string());
    browser.click("a.session");
    browser.click("#earlier");
    browser.wait_until("earlier.hidden && document.querySelector('.user')");
    browser.evaluate("scroller.scrollTop = 30");
    rig.end_host(15);
    browser.see("Reconnecting");
    rig.start()
        .turn("work", &json!(["SO FAR", "end"]).to_string());
    browser.see("Source");
    assert_eq!(
        browser.evaluate("[document.querySelectorAll('.card').length, scroller.scrollTop]"),
        json!([227, 30])
    );
    browser.click("#jump");
    browser.wait_until("jump.hidden");
}

#[test]
#[ignore = "needs real programs"]
fn search_leads_to_the_match_and_minds_folders_and_the_archive() {
    in_a_browser(|rig, browser| {
        let id = rig.session("work");
        rig.turn("work", "SAY a rare pomelo");
        rig.turn("work", &format!("SAY {}", "more\n\n".repeat(80)));
        browser.type_in("#search", "Pomelo");
        browser.click("a.session[href*=find]");
        browser.wait_until("CSS.highlights.get('found')?.size == 1 && scroller.scrollTop < 100");
        browser.retype("#search", "proj");
        browser.wait_until("document.querySelector('#group-found a:not([href*=find])')");
        rig.api(
            "PATCH",
            &format!("/sessions/{id}"),
            &[("content-type", "application/json")],
            r#"{"archived":true}"#,
        );
        browser.see("Only archived sessions match");
        send(
            browser,
            "SAY 2*3*4 in C:\\me\\.config is ~~old~~ at https://example.test/a_b",
        );
        browser.wait_until("[...document.querySelectorAll('.message')].pop().innerText == '2*3*4 in C:\\\\me\\\\.config is old at https://example.test/a_b'");
        browser.wait_until("getComputedStyle(document.querySelector('.message del')).textDecorationLine == 'line-through' && document.querySelector('.message a')");
        browser.wait_until("document.querySelector('#group-found a')");
    });
}
