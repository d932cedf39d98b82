//! What a model under a toolset is offered, and how its replies are read.

use crossdex_testkit::chat::{self, messages, text_of, tool_names};
use crossdex_testkit::responses::{
    developer, function, namespace, output, request, shell, user, with,
};
use crossdex_testkit::{Answer, Value, assert_has, json};
use crossdex_translate::{Reply, Target, Toolset, Transport};

use crate::{read_from, read_pieces, sent_to, target, translation};

fn under(toolset: Toolset) -> Target {
    Target {
        toolset,
        stock_prompt: "You are ours.\nMore.",
        ..target([])
    }
}

fn reply(request: &Value, text: &str) -> Answer {
    let stream = chat::stream(text.chars().map(String::from));
    read_pieces(&under(Toolset::Constrained), request, [stream.as_bytes()])
}

fn branches(request: &Value) -> Vec<Value> {
    let body = sent_to(&under(Toolset::Constrained), request);
    let schema = &body["response_format"]["json_schema"]["schema"];
    schema["anyOf"].as_array().unwrap().clone()
}

fn choices(history: &[Value]) -> Vec<String> {
    let name = |branch: &Value| {
        branch["properties"]["action"]["const"]
            .as_str()
            .unwrap()
            .to_owned()
    };
    branches(&request(history.to_vec()))
        .iter()
        .map(name)
        .collect()
}

/// Has the model write an action, and Codex answer its first call.
fn act(history: &mut Vec<Value>, action: &Value, code: i32, printed: &str) {
    let mut call = reply(&request(history.clone()), &action.to_string())
        .calls()
        .remove(0);
    let id = format!("call_{}", history.len());
    call["call_id"] = json!(id);
    let result = format!("Process exited with code {code}\nOutput:\n{printed}");
    history.extend([call, output(&id, json!(result))]);
}

#[test]
fn an_answer_is_streamed_as_plain_text_wherever_its_json_is_cut() {
    let mut random = fastrand::Rng::with_seed(7);
    let pieces = [
        "a",
        " ",
        "\"",
        "\\",
        "\n",
        "é",
        "😀",
        "\"text\":\"",
        "}",
        "\u{1}",
        "</think>\n",
        "<tool_call>",
    ];
    for round in 0..200 {
        let mut text = || -> String { (0..8).map(|_| random.choice(pieces).unwrap()).collect() };
        let (note, answer) = (text(), format!("A{}", text()));
        let written = json!({ "thought": note, "action": "answer", "text": answer });
        let written = match round % 2 {
            0 => written.to_string().replace('😀', "\\ud83d\\ude00"),
            _ => format!("{written:#}"),
        };
        let told = reply(&request([user("hi")]), &written);
        assert_eq!(told.text(), answer, "{written}");
        assert!(told.calls().is_empty());
    }
    let start = chat::chunks([r#"{"action":"chat","text":"Good mor"#]);
    let cut = read_pieces(
        &under(Toolset::Constrained),
        &request([user("hi")]),
        [start.as_bytes()],
    );
    assert_eq!(cut.deltas("output_text"), "Good mor");
    assert_eq!(cut.response()["status"], "failed");
}

#[test]
fn half_an_action_is_never_run_or_shown() {
    let half = chat::chunks([r#"{"action":"run","command":"rm -r build"#]);
    for (reason, status) in [("length", "incomplete"), ("stop", "failed")] {
        let stream = format!("{half}{}{}", chat::finish(reason), chat::DONE);
        let told = read_from(
            &under(Toolset::Constrained),
            &request([user("hi")]),
            &stream,
        );
        assert_eq!(told.response()["status"], status);
        assert!(told.items().is_empty(), "{:?}", told.items());
    }
}

#[test]
fn a_model_may_chat_at_once_but_having_opened_a_change_it_must_try_and_may_not_loop() {
    let openings = [
        "explore", "debug", "execute", "test", "rename", "change", "chat",
    ];
    let mut history = vec![user("Fix it.")];
    let has = |history: &[Value], name: &str| choices(history).iter().any(|choice| choice == name);
    assert_eq!(choices(&history), openings);
    let read = json!({ "action": "read", "path": "a" });
    let mut asking = history.clone();
    act(&mut asking, &json!({ "action": "explore" }), 0, "a\n");
    assert!(!has(&asking, "answer"));
    act(&mut asking, &read, 0, "text\n");
    assert_eq!(
        choices(&asking),
        ["read", "search", "test", "run", "change", "answer"]
    );

    act(&mut history, &json!({ "action": "change" }), 0, "a\n");
    act(&mut history, &read, 0, "text\n");
    assert!(!has(&history, "answer") && has(&history, "read"));
    act(&mut history, &read, 0, "text\n");
    assert!(!has(&history, "read") && has(&history, "replace"));
    act(&mut history, &read, 0, "text\n");
    assert_eq!(choices(&history), ["answer"]);
    history.push(user("Thanks."));
    assert_eq!(choices(&history), openings);
}

#[test]
fn a_command_or_a_name_that_the_user_did_not_give_opens_no_turn() {
    let mut history = vec![user("Fix the typo in a.md.")];
    act(
        &mut history,
        &json!({ "action": "rename", "old": "a.md", "new": "b.md" }),
        0,
        "a.md\n",
    );
    assert_eq!(choices(&history), ["explore", "change"]);

    let mut history = vec![user("Write a script a.sh.")];
    act(
        &mut history,
        &json!({ "action": "execute", "command": "sh a.sh" }),
        0,
        "b\n",
    );
    assert!(
        !history[1]["arguments"]
            .as_str()
            .unwrap()
            .contains(r#""cmd":"sh"#)
    );
    assert_eq!(choices(&history), ["explore", "change"]);
}

#[test]
fn a_short_file_can_be_replaced_only_by_pieces_that_are_in_it_once() {
    let old_of = |text: &str| {
        let mut history = vec![user("Fix it.")];
        act(&mut history, &json!({ "action": "change" }), 0, "a\n");
        assert!(!choices(&history).contains(&"replace".to_owned()));
        act(
            &mut history,
            &json!({ "action": "read", "path": "a" }),
            0,
            text,
        );
        let mut all = branches(&request(history)).into_iter();
        all.find_map(|branch| branch.pointer("/properties/old").cloned())
            .unwrap()
    };
    let pieces = [
        "f:\n",
        "f:\n  x\n",
        "f:\n  x\n\ng:\n",
        "f:\n  x\n\ng:\n  x\n",
        "g:\n",
        "g:\n  x\n",
    ];
    assert_eq!(old_of("f:\n  x\n\ng:\n  x\n"), json!({ "enum": pieces }));
    assert_eq!(
        old_of(&"a long line\n".repeat(150)),
        json!({ "type": "string" })
    );
}

#[test]
fn an_edit_goes_on_with_no_model_unless_the_user_has_spoken_since() {
    let mut history = vec![user("Fix it.")];
    let edit = json!({ "action": "replace", "path": "a", "old": "1", "new": "2" });
    act(&mut history, &edit, 0, "7:x = 1\n");
    let target = under(Toolset::Constrained);
    assert!(
        translation(&request(history.clone()), &target)
            .plan
            .ready_reply()
            .is_some()
    );
    history.push(user("No, stop."));
    assert!(
        translation(&request(history.clone()), &target)
            .plan
            .ready_reply()
            .is_none()
    );
    assert_has(
        &sent_to(&target, &request(history)).to_string(),
        &["interrupted"],
    );
}

#[test]
fn a_failure_that_the_user_wants_fixed_may_not_just_be_explained() {
    for (asked, may_answer) in [
        ("Run it, and fix it.", false),
        ("Run it. Do not fix it.", true),
    ] {
        let mut history = vec![user(asked)];
        act(
            &mut history,
            &json!({ "action": "run", "command": "a" }),
            1,
            "wrong",
        );
        let choices = choices(&history);
        assert!(choices.contains(&"debug".to_owned()));
        assert_eq!(choices.contains(&"answer".to_owned()), may_answer);
    }
}

#[test]
fn a_summary_that_cuts_an_edit_off_says_so() {
    let mut history = vec![user("Fix it.")];
    let edit = json!({ "action": "replace", "path": "a", "old": "1", "new": "2" });
    act(&mut history, &edit, 0, "7:x = 1\n");
    history.push(user("Summarise."));
    let asked = with(request(history), json!({ "tools": [] }));
    let summary = reply(&asked, r#"{"action":"answer","text":"All is done."}"#).text();
    assert_has(&summary, &["NOT done", &edit.to_string()]);
}

#[test]
fn the_users_instructions_and_tools_stay_and_no_folder_is_named() {
    let in_folder = |folder: &str| {
        let input = [
            developer("You are ours.\nAn older second line."),
            developer(&format!(
                "<permissions instructions>{folder}</permissions instructions>"
            )),
            developer("Answer in Welsh."),
            user(&format!(
                "# AGENTS.md instructions for {folder}\n\nUse tabs."
            )),
            user(&format!(
                "<environment_context>{folder}</environment_context>"
            )),
            user("Hello."),
        ];
        let echo = function("echo", json!({ "word": { "type": "string" } }));
        let tools = [
            shell(),
            function("update_plan", json!({})),
            namespace("mcp__demo", [echo]),
        ];
        with(request(input), json!({ "tools": tools }))
    };
    for toolset in [Toolset::Lean, Toolset::Constrained] {
        let body = sent_to(&under(toolset), &in_folder("/one"));
        assert_eq!(body, sent_to(&under(toolset), &in_folder("/two")));
        let sent = body.to_string();
        assert_has(&sent, &["Answer in Welsh.", "Use tabs.", "mcp__demo__echo"]);
        assert!(
            !sent.contains("You are ours") && !sent.contains("update_plan"),
            "{sent}"
        );
        assert_eq!(
            tool_names(&body).contains(&"read"),
            toolset == Toolset::Lean
        );
    }

    let written = r#"{"action":"mcp__demo__echo","arguments":{"word":"hi"}}"#;
    let mut thread = in_folder("/one");
    let call = reply(&thread, written).calls().remove(0);
    assert_eq!(
        [&call["namespace"], &call["name"], &call["arguments"]],
        ["mcp__demo", "echo", r#"{"word":"hi"}"#]
    );
    let result = output(call["call_id"].as_str().unwrap(), json!("echoed"));
    thread["input"]
        .as_array_mut()
        .unwrap()
        .extend([call, result]);
    let body = sent_to(&under(Toolset::Constrained), &thread);
    let last: Vec<_> = messages(&body).iter().rev().take(2).map(text_of).collect();
    assert_eq!(last, ["Result:\nechoed", written]);
}

#[test]
fn an_output_schema_holds_the_answer_and_a_summary_can_only_be_an_answer() {
    let schema = json!({ "type": "object", "properties": { "count": { "type": "integer" } }, "required": ["count"] });
    let format =
        json!({ "text": { "format": { "type": "json_schema", "name": "out", "schema": schema } } });
    let asked = with(request([user("Count.")]), format);
    assert_eq!(
        branches(&asked).last().unwrap()["properties"]["text"],
        schema
    );
    assert_eq!(
        reply(&asked, r#"{"action":"chat","text":{"count":3}}"#).text(),
        r#"{"count":3}"#
    );

    let summary = with(request([user("Summarise.")]), json!({ "tools": [] }));
    assert_eq!(branches(&summary).len(), 1);
    assert_eq!(
        reply(&summary, r#"{"action":"answer","text":"So far."}"#).text(),
        "So far."
    );
}

#[test]
fn several_actions_in_one_reply_run_one_after_the_other() {
    let target = under(Toolset::Lean);
    let calls = ["a", "b"].map(|name| {
        let arguments = json!({ "path": name }).to_string();
        chat::fragment(usize::from(name == "b"), name, "read", arguments)
    });
    let mut history = vec![user("Read both.")];
    let first = read_pieces(
        &target,
        &request(history.clone()),
        [chat::stream(calls).as_bytes()],
    )
    .calls();
    assert_eq!(first.len(), 1);
    history.extend([
        first[0].clone(),
        output("a", json!("Process exited with code 0\nOutput:\none")),
    ]);
    let plan = translation(&request(history.clone()), &target).plan;
    let mut ready = Reply::new(
        "test-model",
        [7; 32],
        0,
        Transport::Stream,
        Default::default(),
    );
    ready.push(plan.ready_reply().unwrap(), &plan);
    let second = Answer::parse(&String::from_utf8(ready.take_events()).unwrap())
        .calls()
        .remove(0);
    assert_has(second["arguments"].as_str().unwrap(), &["201p b"]);
    let result = output(
        second["call_id"].as_str().unwrap(),
        json!("Process exited with code 0\nOutput:\ntwo"),
    );
    history.extend([second, result]);
    let body = sent_to(&target, &request(history));
    let results = messages(&body)
        .iter()
        .filter(|message| message["role"] == "tool");
    assert_eq!(
        results.map(text_of).collect::<Vec<_>>(),
        ["a:\none", "b:\ntwo"]
    );
}
