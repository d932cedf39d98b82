//! Approvals, forms, and being told of them.

use crossdex_testkit::{assert_has, json, programs};

use super::{at_both_widths, in_a_browser, look, opened, send};
use crate::rig::Rig;

const MIDDLE_OF_APPROVE: &str = "((box) => [box.x + box.width / 2, box.y + box.height / 2].map(Math.round))(document.querySelector('[value=APPROVE]').getBoundingClientRect())";

fn asking(command: &str) -> String {
    format!(
        "CALL exec_command {}",
        json!({ "cmd": command, "sandbox_permissions": "require_escalated", "justification": "May I?" })
    )
}

fn is_waiting(rig: &Rig) -> bool {
    rig.json(&["show", "work"])["activity"] == "waiting_for_approval"
}

#[test]
#[ignore = "needs real programs"]
fn second_tap_does_not_approve_what_has_just_appeared() {
    in_a_browser(|rig, browser| {
        opened(rig, browser, "work");
        send(browser, &asking("touch first"));
        browser.wait_until("document.querySelector('#approvals:not(.fresh) form')");
        let point = browser.evaluate(MIDDLE_OF_APPROVE);
        // The page's clock stands still, so that the machine's speed does not count.
        browser.evaluate("window.setTimeout = ((real) => (work, wait) => real(work, wait == 1000 ? 1e6 : wait))(setTimeout)");
        browser.tap(&point);
        rig.wait_for("work", "activity", "idle");
        rig.sessions(&["send", "work", &asking("touch second")]);
        browser.wait_until("document.querySelector('#approvals').innerText.includes('second')");
        browser.tap(&browser.evaluate(MIDDLE_OF_APPROVE));
        assert_eq!(
            browser.evaluate("document.querySelector('.approval').ariaBusy"),
            json!(null)
        );
        assert!(is_waiting(rig) && rig.scratch.path("project/first").exists());

        let path = browser.evaluate("document.querySelector('.approval').dataset.post");
        rig.sessions(&["approve", "work"]);
        let late = json!({ "key": "0".repeat(32), "fields": [["outcome", "APPROVE"]] }).to_string();
        let reply = rig.api_as(
            crate::rig::TOKEN,
            "POST",
            &format!("/{}", path.as_str().unwrap()),
            &[("content-type", "application/json")],
            late,
        );
        assert_has(&reply.text(), &["answered elsewhere"]);
    });
}

#[test]
#[ignore = "needs real programs"]
fn seventh_window_can_still_approve_and_all_are_told() {
    in_a_browser(|rig, browser| {
        let id = opened(rig, browser, "work");
        let address = browser.evaluate("location.href");
        for _ in 0..6 {
            browser.open_another(address.as_str().unwrap());
            browser.see("Conversation");
        }
        rig.turn("work", "SAY a rare pomelo");
        browser.go("#/");
        browser.type_in("#search", "POMELO");
        browser.wait_until("document.querySelector('.preview')?.textContent.includes('pomelo')");
        browser.type_in("#search", " nowhere");
        browser.see("No session matches");
        browser.evaluate("localStorage['crossdex-notices'] = 'tab', window.Notification = class extends EventTarget { static permission = 'granted'; constructor(text) { super(); window.told = text } }, 0");
        rig.sessions(&["send", "work", "ASK first"]);
        browser
            .wait_until("document.title == '(1) crossdex' && window.told == 'work needs approval'");
        browser.go(&format!("#/sessions/{id}"));
        browser.click("button[value=APPROVE]");
        browser.see("work is done");
    });
}

#[test]
#[ignore = "needs real programs"]
fn phone_shows_what_a_patch_loses_and_all_of_a_command_before_the_buttons() {
    in_a_browser(|rig, browser| {
        browser.resize(390, 700);
        rig.scratch.write("project/gone", "one\ntwo\n");
        rig.scratch.write("project/kept", "precious\n");
        let id = rig.json(&["new", "work", "-s", "read-only"])["session_id"].take();
        browser.go(&format!("#/sessions/{}", id.as_str().unwrap()));
        let patching = |changes: &str| {
            format!(
                "CALL apply_patch {}",
                json!({ "input": format!("*** Begin Patch\n{changes}*** End Patch") })
            )
        };
        rig.turn("work", &patching("*** Update File: absent\n@@\n-a\n+b\n"));
        browser.see("A patch did not apply: Failed to read");
        rig.sessions(&[
            "send",
            "work",
            &patching(&format!(
                "*** Delete File: gone\n*** Add File: kept\n{}",
                "+new\n".repeat(200)
            )),
        ]);
        [
            "gone: 2 lines are lost",
            "kept: 1 line is lost",
            "-precious",
        ]
        .into_iter()
        .for_each(|text| browser.see(text));
        browser.click("button[value=APPROVE]");
        browser.see("work is done");
        browser
            .wait_until("scroller.scrollHeight - scroller.scrollTop - scroller.clientHeight < 80");

        rig.wait_for("work", "activity", "idle");
        let command = format!(
            "{}; rm -rf important",
            "echo a line\n".repeat(40).trim_end()
        );
        rig.sessions(&["send", "work", &asking(&command)]);
        look(browser, &["Run this command?"]);
        let top_of =
            |selector| format!("document.querySelector('{selector}').getBoundingClientRect().top");
        browser.wait_until(&format!(
            "{} >= {} && {} > innerHeight",
            top_of(".approval h2"),
            top_of("#scroller"),
            top_of("[value=APPROVE]")
        ));
        for (width, height) in [(390, 700), (390, 400), (844, 330)] {
            browser.resize(width, height);
            browser.evaluate("scroller.scrollTop = 1e6");
            browser.wait_until(&format!("document.elementFromPoint(...{MIDDLE_OF_APPROVE})?.value == 'APPROVE' && text.getBoundingClientRect().bottom <= innerHeight"));
            browser.wait_until(&format!("((all) => all.scrollHeight == all.clientHeight && all.getBoundingClientRect().bottom <= {})(document.querySelector('.approval pre'))", top_of("[value=APPROVE]")));
            browser.wait_until("document.querySelector('#heading h1').clientWidth > 30");
        }
    });
}

#[test]
#[ignore = "needs real programs"]
fn mcp_form_is_filled_in_with_the_right_types() {
    let Some(server) = programs::mcp_server() else {
        return;
    };
    in_a_browser(|rig, browser| {
        let config = rig.scratch.read("home/.codex/config.toml");
        rig.scratch.write("home/.codex/config.toml", format!("{config}[mcp_servers.all]\ncommand = {server:?}\nrequired = true\ndefault_tools_approval_mode = 'approve'\n"));
        opened(rig, browser, "work");
        send(browser, "CALL mcp__all__startElicitation {}");
        browser.type_in("[name='field:color']", "teal");
        browser.retype("[name='field:number']", "7");
        browser.click("[name='field:pets'] [value=cats]");
        browser.check_usable();
        browser.click("button[value=APPROVE]");
        ["The form was filled in", "work is done"]
            .into_iter()
            .for_each(|text| browser.see(text));
        assert_has(
            &rig.model
                .last_request()
                .to_string()
                .replace(['\\', ' '], ""),
            &["teal", "\"number\":7", "cats"],
        );
    });
}

#[test]
#[ignore = "needs real programs"]
fn mcp_call_shows_its_name_and_arguments_and_what_was_decided() {
    let Some(server) = programs::mcp_server() else {
        return;
    };
    at_both_widths(|rig, browser| {
        let config = rig.scratch.read("home/.codex/config.toml");
        rig.scratch.write("home/.codex/config.toml", format!("{config}[mcp_servers.all]\ncommand = {server:?}\nrequired = true\ndefault_tools_approval_mode = 'prompt'\n"));
        opened(rig, browser, "work");
        let state_is = |word| {
            browser.wait_until(&format!("[...document.querySelectorAll('#items .card .state')].pop()?.textContent == '{word}'"))
        };
        for (outcome, result) in [("APPROVE", "Echo: pomelo"), ("REJECT", "declined")] {
            browser.write("#text", "CALL mcp__all__echo {\"message\":\"pomelo\"}");
            browser.operate("#send");
            look(browser, &["Call this tool?"]);
            state_is("needs approval");
            let shown = browser
                .evaluate("document.querySelector('.approval').innerText")
                .to_string();
            assert!(
                shown.contains("echo")
                    && shown.contains("pomelo")
                    && !shown.contains("requestedSchema"),
                "{shown}"
            );
            browser.operate(&format!("#approvals:not(.fresh) [value={outcome}]"));
            browser.see(result);
            rig.wait_for("work", "activity", "idle");
        }
        state_is("declined");
    });
}

#[test]
#[ignore = "needs real programs"]
fn double_tap_on_send_or_interrupt_does_one_thing() {
    at_both_widths(|rig, browser| {
        let id = opened(rig, browser, "work");
        let middle =
            |selector| browser.evaluate(&MIDDLE_OF_APPROVE.replace("[value=APPROVE]", selector));
        browser.type_in("#text", "SLOW one");
        let [send, interrupt] = ["#send", "#interrupt"].map(middle);
        browser.tap(&send);
        let answer = rig.model.slow_answer();
        browser.see("Steer");
        browser.tap(&send);
        answer.say(1..=1);
        browser.see("line 1 of");
        browser.type_in("#text", "a draft");
        browser.tap(&interrupt);
        browser.see("Interrupted");
        browser.tap(&interrupt);
        assert_eq!(
            browser.evaluate("[text.value, composer.ariaBusy, trouble.hidden]"),
            json!(["a draft", null, true])
        );
        assert_eq!(
            rig.log(&id)
                .iter()
                .filter(|event| event["type"] == "run.started")
                .count(),
            1
        );
    });
}
