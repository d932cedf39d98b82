use crossdex_testkit::chat::{call_ids, messages, text_of};
use crossdex_testkit::responses::*;
use crossdex_testkit::{Value, json};
use crossdex_translate::Quirk;
use crossdex_translate::responses::parse;

use crate::{sent, sent_to, target, translation};

fn outline(body: &Value) -> String {
    let sketch = |message: &Value| {
        let text = Some(text_of(message).replace("\n\n", " + "))
            .filter(|text| !text.is_empty() && text != "done");
        let ids = message["tool_call_id"]
            .as_str()
            .into_iter()
            .chain(call_ids(message))
            .map(str::to_owned);
        format!(
            "{}[{}]",
            message["role"].as_str().unwrap(),
            ids.chain(text).collect::<Vec<_>>().join(", ")
        )
    };
    messages(body)
        .iter()
        .map(sketch)
        .collect::<Vec<_>>()
        .join(" ")
}

#[track_caller]
fn check(items: impl IntoIterator<Item = Value>, expected: &str) {
    check_with([], items, expected);
}

#[track_caller]
fn check_with(
    quirks: impl IntoIterator<Item = Quirk>,
    items: impl IntoIterator<Item = Value>,
    expected: &str,
) {
    let body = sent_to(
        &target(quirks),
        &request([user("task")].into_iter().chain(items)),
    );
    assert_eq!(outline(&body), format!("user[task] {expected}"));
}

#[test]
fn only_leading_developer_messages_are_hoisted() {
    let request = with(
        request([
            developer("a"),
            developer("b"),
            user("task"),
            developer("late"),
        ]),
        json!({ "instructions": "prompt" }),
    );
    assert_eq!(
        outline(&sent(&request)),
        "system[prompt + a + b] user[task] user[late]"
    );
}

#[test]
fn notice_waits_until_the_batch_is_answered() {
    let expected = "assistant[a, b] tool[a] tool[b] user[resized]";
    check(
        [
            call("a"),
            call("b"),
            result("a"),
            developer("resized"),
            result("b"),
        ],
        expected,
    );
    check(
        [
            call("a"),
            developer("resized"),
            call("b"),
            result("b"),
            result("a"),
        ],
        expected,
    );
}

#[test]
fn text_and_calls_of_a_reply_are_one_message() {
    check(
        [
            assistant("before"),
            call("a"),
            assistant("after"),
            result("a"),
        ],
        "assistant[a, before + after] tool[a]",
    );
    check(
        [call("a"), result("a"), call("b"), result("b")],
        "assistant[a] tool[a] assistant[b] tool[b]",
    );
}

#[test]
fn late_result_joins_its_call() {
    check(
        [
            call("a"),
            call("b"),
            result("a"),
            call("c"),
            result("b"),
            result("c"),
        ],
        "assistant[a, b] tool[a] tool[b] assistant[c] tool[c]",
    );
}

#[test]
fn unanswered_call_is_aborted() {
    check(
        [call("a"), user("next"), assistant("ok"), user("more")],
        "assistant[a] tool[a, aborted] user[next] assistant[ok] user[more]",
    );
}

#[test]
fn result_without_a_call_becomes_user_text() {
    check(
        [output("x", json!("lost"))],
        "user[[Output of the earlier tool call x] + lost]",
    );
    check(
        [call("a"), result("a"), output("a", json!("again"))],
        "assistant[a] tool[a] user[[Output of the earlier tool call a] + again]",
    );
}

#[test]
fn empty_turns_are_dropped_and_empty_results_filled() {
    let thought =
        json!({ "type": "reasoning", "summary": [{ "type": "summary_text", "text": "hm" }] });
    check(
        [assistant(" \n"), user(""), thought, user("next")],
        "user[next]",
    );
    check(
        [call("a"), output("a", json!(""))],
        "assistant[a] tool[a, (no output)]",
    );
}

#[test]
fn history_starts_and_ends_with_the_user() {
    check([assistant("half")], "assistant[half] user[Continue.]");
    assert_eq!(
        outline(&sent(&request([
            developer("a"),
            assistant("hi"),
            user("b")
        ]))),
        "system[a] user[Continue.] assistant[hi] user[b]"
    );
}

#[test]
fn repeated_and_empty_ids_are_paired_per_batch() {
    for id in ["search:0", ""] {
        let body = sent(&request([
            user("task"),
            call(id),
            user("stop"),
            call(id),
            call(id),
            output(id, json!("1")),
            output(id, json!("2")),
        ]));
        let results: Vec<_> = messages(&body)
            .iter()
            .filter(|message| message["role"] == "tool")
            .map(text_of)
            .collect();
        assert_eq!(results, ["aborted", "1", "2"]);
    }
}

#[test]
fn arguments_in_a_history_are_always_an_object() {
    for (written, expected) in [
        ("{ \"cmd\": \"é\\n\" }", "{ \"cmd\": \"é\\n\" }"),
        ("", "{}"),
        ("[1]", r#"{"invalid_arguments":"[1]"}"#),
        (
            r#"{"cmd": "ls"#,
            r#"{"invalid_arguments":"{\"cmd\": \"ls"}"#,
        ),
    ] {
        let body = sent(&request([
            user("task"),
            with(call("a"), json!({ "arguments": written })),
            result("a"),
        ]));
        assert_eq!(
            body["messages"][1]["tool_calls"][0]["function"]["arguments"],
            expected
        );
    }
}

#[test]
fn images_of_results_follow_the_whole_batch() {
    check(
        [
            call("a"),
            call("b"),
            output("a", json!([image()])),
            result("b"),
        ],
        "assistant[a, b] tool[a, [Image 1 follows these tool results.]] tool[b] user[[Image 1 of the tool results above] <image>]",
    );
    let body = sent(&request([message(
        "user",
        json!([with(image(), json!({ "detail": "original" }))]),
    )]));
    assert_eq!(
        body["messages"][0]["content"][0]["image_url"],
        json!({ "url": image()["image_url"], "detail": "high" })
    );
}

#[test]
fn compaction_request_narrates_its_calls() {
    let request = with(
        request([
            user("task"),
            call("a"),
            output("a", json!("files")),
            user("Summarise."),
        ]),
        json!({ "tools": [] }),
    );
    assert_eq!(
        outline(&sent(&request)),
        r#"user[task] assistant[[Called exec_command with] {"cmd":"ls"}] user[[Result of exec_command] + files] user[Summarise.]"#
    );
}

#[test]
fn sub_agent_gets_its_task_but_no_ciphertext() {
    let task = |text| json!({ "type": "agent_message", "content": [{ "type": "encrypted_content", "encrypted_content": text }] });
    check([task("count the files")], "user[count the files]");
    check(
        [task("gAAAAABo-x_1==")],
        "user[[Content of type encrypted_content was left out: this model cannot take it.]]",
    );
}

#[test]
fn whatever_is_left_out_is_reported() {
    let audio = message(
        "user",
        json!([{ "type": "input_audio", "input_audio": {} }]),
    );
    let request = with(
        request([audio, json!({ "type": "file_search_call", "name": 7 })]),
        json!({ "tools": [{ "type": "file_search" }, shell()] }),
    );
    assert_eq!(
        translation(&request, &target([]))
            .notices
            .iter()
            .collect::<Vec<_>>(),
        [
            "left out a history item of type file_search_call",
            "left out the file_search tool, which this provider cannot run",
            "replaced content of type input_audio with a note: this model cannot take it",
        ]
    );
}

#[test]
fn short_forms_of_input_are_read() {
    assert_eq!(
        outline(&sent(&json!({ "input": "say \"hi\"" }))),
        "user[say \"hi\"]"
    );
    assert_eq!(
        outline(&sent(
            &json!({ "input": [{ "role": "system", "content": "a" }, { "role": "user", "content": "b" }] })
        )),
        "system[a] user[b]"
    );
    check(
        [call("a"), output("a", json!({ "ok": true }))],
        r#"assistant[a] tool[a, {"ok":true}]"#,
    );
}

#[test]
fn requests_that_cannot_be_served_say_why() {
    let deep = format!(r#"{{"input":[],"tools":{}"#, r#"[{"tools":"#.repeat(10_000));
    for (body, cause) in [
        ("{", "EOF"),
        ("{}", "`input` is missing"),
        (r#"{"input":7}"#, "a string or a list of items"),
        (&deep, "recursion limit"),
    ] {
        let error = parse(body.as_bytes()).err().unwrap().to_string();
        assert!(error.contains(cause), "{error}");
    }
}

#[test]
fn members_that_need_stored_state_are_named() {
    for (body, member) in [
        (
            r#"{"input":"a","previous_response_id":"r"}"#,
            Some("previous_response_id"),
        ),
        (r#"{"input":"a","conversation":"c"}"#, Some("conversation")),
        (
            r#"{"input":[{"type":"item_reference","id":"i"}]}"#,
            Some("item_reference"),
        ),
        (r#"{"input":"a","previous_response_id":null}"#, None),
    ] {
        let refusal =
            crossdex_translate::translate(&parse(body.as_bytes()).unwrap(), &target([])).refusal;
        let named = refusal.and_then(|refusal| refusal.param);
        assert_eq!(
            named.as_deref().and_then(|path| path.rsplit('.').next()),
            member
        );
    }
}

#[test]
fn templates_get_the_order_that_they_demand() {
    let items = || [user("more"), call("a"), result("a"), user("next")];
    check_with(
        [Quirk::AssistantAfterTool],
        items(),
        "user[more] assistant[a] tool[a] assistant[Noted.] user[next]",
    );
    let body = sent_to(
        &target([Quirk::AlternateRoles, Quirk::SystemAsUser]),
        &request([developer("rules")].into_iter().chain(items())),
    );
    assert_eq!(
        outline(&body),
        "user[rules + more] assistant[a] tool[a] assistant[Noted.] user[next]"
    );
}

#[test]
fn kimi_keeps_its_own_ids_and_gets_others_renumbered() {
    check_with(
        [Quirk::KimiCallIds],
        [
            call("functions.exec_command:1"),
            call("other"),
            result("functions.exec_command:1"),
            result("other"),
        ],
        "assistant[functions.exec_command:1, functions.exec_command:2] tool[functions.exec_command:1] tool[functions.exec_command:2]",
    );
}
