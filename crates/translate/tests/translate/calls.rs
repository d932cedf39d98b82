use crossdex_testkit::chat::*;
use crossdex_testkit::responses::{call, request, result, user};
use crossdex_testkit::{Value, json};

use crate::{read, read_for};

const SHELL: &str = "exec_command";
const LS: &str = r#"{"cmd":"ls"}"#;
const PWD: &str = r#"{"cmd":"pwd"}"#;

#[track_caller]
fn check(deltas: impl IntoIterator<Item = Value>, expected: &[&str]) {
    let answer = read(&stream(deltas));
    assert_eq!(answer.arguments(), expected);
    assert!(
        answer.calls().iter().all(|call| call["name"] == SHELL),
        "{:?}",
        answer.calls()
    );
}

#[test]
fn interleaved_calls_are_kept_apart() {
    check(
        [
            fragment(0, "a", SHELL, r#"{"cmd""#),
            fragment(1, "b", SHELL, r#"{"cmd""#),
            fragment(0, (), (), r#":"ls"}"#),
            fragment(1, (), (), r#":"pwd"}"#),
        ],
        &[LS, PWD],
    );
    check(
        [
            fragment((), "a", SHELL, r#"{"cmd""#),
            fragment((), "b", SHELL, PWD),
            fragment((), "a", (), r#":"ls"}"#),
        ],
        &[LS, PWD],
    );
}

#[test]
fn later_fragments_may_repeat_or_blank_the_id_and_name() {
    for (id, name) in [("", ""), ("a", SHELL), ("fresh", ""), ("fresh", SHELL)] {
        check(
            [
                fragment(0, "a", SHELL, "{"),
                fragment(0, id, name, r#""cmd":"ls"}"#),
            ],
            &[LS],
        );
    }
    let renamed = |pieces: &[&str]| {
        pieces
            .iter()
            .zip(0..)
            .map(|(piece, id)| fragment(0, format!("id{id}"), SHELL, *piece))
            .collect::<Vec<_>>()
    };
    check(renamed(&["", LS]), &[LS]);
    check(
        renamed(&[r#"{"cmd":"echo "#, "{a}", "", r#""}"#]),
        &[r#"{"cmd":"echo {a}"}"#],
    );
    check(
        [
            fragment(0, "a", SHELL, "{"),
            fragment(1, "a", (), r#""cmd":"ls"}"#),
        ],
        &[LS],
    );
    check(
        [
            fragment(0, "a", (), "{"),
            fragment(0, (), SHELL, r#""cmd":"ls"}"#),
        ],
        &[LS],
    );
    check(
        [
            fragment(0, "a", "exec_", ""),
            fragment(0, (), "command", ""),
            fragment(0, (), (), LS),
            fragment(1, (), (), ""),
        ],
        &[LS],
    );
}

#[test]
fn calls_under_one_index_are_split() {
    for (index, ids) in [
        (json!(0), ["a", "b"]),
        (Value::Null, ["a", "b"]),
        (json!(0), ["", ""]),
        (json!(0), ["a", "a"]),
    ] {
        check(
            [
                fragment(index.clone(), ids[0], SHELL, LS),
                fragment(index, ids[1], SHELL, PWD),
            ],
            &[LS, PWD],
        );
    }
    check(
        ["ls", "pwd"].map(|cmd| fragment(0, (), SHELL, json!({ "cmd": cmd }))),
        &[LS, PWD],
    );
    check([fragment(0, "a", SHELL, format!("{LS} {PWD}"))], &[LS, PWD]);
    check(
        [fragment(0, "a", SHELL, LS), fragment(0, "b", SHELL, LS)],
        &[LS, LS],
    );
}

#[test]
fn snapshots_of_arguments_count_once() {
    let pieces = |pieces: &[&str]| {
        pieces
            .iter()
            .map(|piece| fragment(0, "a", SHELL, *piece))
            .collect::<Vec<_>>()
    };
    check(pieces(&[r#"{"cm"#, r#"{"cmd":"l"#, LS]), &[LS]);
    check(
        pieces(&[r#"{"cmd""#, r#":"ls"}"#, r#"{"cmd": "ls"}"#]),
        &[LS],
    );
    check(pieces(&["{}", LS]), &[LS]);
    check(
        pieces(&[LS, r#"{"cmd":"ls","tty":true}"#]),
        &[r#"{"cmd":"ls","tty":true}"#],
    );
    check(pieces(&[r#"{"env":"#, LS]), &[r#"{"env":{"cmd":"ls"}"#]);
}

#[test]
fn arguments_may_be_objects_or_in_the_legacy_field() {
    check(
        [
            fragment(0, "a", SHELL, json!({ "cmd": "ls" })),
            fragment(0, (), (), json!({ "tty": true })),
        ],
        &[r#"{"cmd":"ls","tty":true}"#],
    );
    check(
        [
            json!({ "function_call": { "name": SHELL, "arguments": "{" } }),
            json!({ "function_call": { "arguments": r#""cmd":"ls"}"# } }),
        ],
        &[LS],
    );
}

#[test]
fn own_call_id_is_kept_and_a_missing_or_repeated_one_is_made() {
    let deltas = ["functions.x:0", "functions.x:0", "", "old"]
        .into_iter()
        .zip(0..)
        .map(|(id, index)| fragment(index, id, SHELL, LS));
    let calls = read_for(
        &request([user("task"), call("old"), result("old")]),
        &stream(deltas),
    )
    .calls();
    let ids: Vec<_> = calls
        .iter()
        .map(|call| call["call_id"].as_str().unwrap())
        .collect();
    assert_eq!(
        (
            ids[0],
            ids.iter().collect::<std::collections::HashSet<_>>().len()
        ),
        ("functions.x:0", 4)
    );
    for made in ids[1..].iter().map(|id| id.strip_prefix("call_").unwrap()) {
        assert!(
            made.len() == 24
                && made
                    .bytes()
                    .all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte)),
            "{made}"
        );
    }
}

#[test]
fn half_a_call_is_never_delivered() {
    let (whole, half) = (
        chunk(fragment(0, "a", SHELL, LS)),
        chunk(fragment(1, "b", SHELL, r#"{"cmd":"rm -r /tmp/x"#)),
    );
    for (stream, outcome, delivered) in [
        (
            format!("{whole}{half}{}{DONE}", finish("length")),
            "incomplete",
            1,
        ),
        (format!("{whole}{half}{DONE}"), "server_error", 0),
        (
            format!(
                "{}{}{DONE}",
                chunk(fragment(0, "a", SHELL, "")),
                finish("length")
            ),
            "incomplete",
            0,
        ),
        (
            format!("{}{DONE}", chunk(fragment(0, "a", SHELL, ""))),
            "server_error",
            0,
        ),
        (
            format!("{whole}{}{half}", finish("stop")),
            "server_error",
            0,
        ),
        (
            format!("{}{}{DONE}", chunk("I will look."), finish("tool_calls")),
            "server_error",
            0,
        ),
        (whole.clone(), "server_error", 0),
        (format!("{whole}{DONE}"), "completed", 1),
        (stream([fragment(0, "a", (), LS)]), "server_error", 0),
    ] {
        let answer = read(&stream);
        assert_eq!(
            (answer.outcome(), answer.calls().len()),
            (outcome, delivered),
            "{stream}"
        );
    }
}

#[test]
fn calls_are_found_in_a_second_choice_and_in_a_closing_message() {
    let call = fragment(0, "a", SHELL, LS);
    for choices in [
        json!([{ "delta": {} }, { "delta": call }]),
        json!([{ "delta": {}, "message": call }]),
    ] {
        let answer = read(
            &(chunk("Looking.") + &event(&json!({ "choices": choices })) + &finish("tool_calls")),
        );
        assert_eq!(
            (&*answer.text(), answer.arguments()),
            ("Looking.", vec![LS.to_owned()])
        );
    }
}
