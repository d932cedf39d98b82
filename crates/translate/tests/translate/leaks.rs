use crossdex_testkit::chat::{chunk, fragment, stream};
use crossdex_testkit::json;
use crossdex_testkit::responses::with;

use crate::{read, read_text, task};

const HERMES: &str = r#"{"name": "exec_command", "arguments": {"cmd":"ls","yield_time_ms":5}}"#;

#[test]
fn calls_written_as_text_are_recovered() {
    let dsml = |bar: &str| {
        let d = format!("{bar}DSML{bar}");
        format!(
            "<{d}tool_calls>\n<{d}invoke name=\"exec_command\">\n<{d}parameter name=\"cmd\" string=\"true\">ls</{d}parameter>\n\
             <{d}parameter name=\"yield_time_ms\" string=\"false\">5</{d}parameter>\n</{d}invoke>\n</{d}tool_calls>"
        )
    };
    let qwen = "<function=exec_command>\n<parameter=cmd>\nls\n</parameter>\n<parameter=yield_time_ms>\n5\n</parameter>\n</function>\n</tool_call>";
    for markup in [
        format!("<tool_call>\n{HERMES}\n</tool_call>"),
        HERMES.to_owned(),
        qwen.to_owned(),
        format!("<tool_call>\n{qwen}"),
        dsml("｜"),
        dsml("｜｜"),
        dsml("|"),
        dsml("‖"),
        "<tool_call>exec_command\n<arg_key>cmd</arg_key><arg_value>ls</arg_value><arg_key>yield_time_ms</arg_key><arg_value>5</arg_value>\n</tool_call>".to_owned(),
        "<|tool_calls_section_begin|><|tool_call_begin|>functions.exec_command:0<|tool_call_argument_begin|>{\"cmd\":\"ls\",\"yield_time_ms\":5}<|tool_call_end|><|tool_calls_section_end|>".to_owned(),
    ] {
        let answer = read_text(&task(), &format!("I will `look`.\n{markup}\n{markup}\n"));
        assert_eq!(answer.arguments(), [r#"{"cmd":"ls","yield_time_ms":5}"#; 2], "{markup}");
        assert_eq!((answer.text(), answer.deltas("output_text")), ("I will `look`.\n".into(), "I will `look`.\n".into()), "{markup}");
    }
}

#[test]
fn long_leaked_patch_and_the_text_after_it_both_arrive() {
    let patch = format!(
        "*** Begin Patch\n*** Add File: a.html\n{}*** End Patch",
        "+<p>```</p>\n".repeat(40)
    );
    let answer = read_text(
        &task(),
        &format!(
            "<function=apply_patch>\n<parameter=input>\n{patch}\n</parameter>\n</function>\nDone."
        ),
    );
    assert_eq!(
        (answer.arguments(), answer.text()),
        (vec![patch], "Done.".into())
    );
}

#[test]
fn markup_that_is_quoted_unknown_or_unfinished_stays_text() {
    for text in [
        format!("```\n<tool_call>{HERMES}</tool_call>\n```"),
        format!("~~~json\n{HERMES}\n~~~"),
        format!("Write `<tool_call>{HERMES}</tool_call>` to call it."),
        format!("{HERMES}\nis an example."),
        format!("A call would look like this:\n\n{HERMES}"),
        format!("The page says \"<tool_call>{HERMES}</tool_call>\""),
        format!("It holds <tool_call>{HERMES}</tool_call> which I will not run."),
        format!("It says\n> <tool_call>{HERMES}</tool_call>"),
        format!("Like so.\n\n    <tool_call>{HERMES}</tool_call>"),
        "<function=exec_command>\n<parameter=cmd>\nls\n<parameter=tty>\ntrue\n</parameter>\n</function>".to_owned(),
        format!("<tool_call>{}</tool_call>", HERMES.replace("exec_command", "undeclared")),
        "<function=exec_command>\n<parameter=cmd>\nrm -r /tm".to_owned(),
        "{\"name\": \"exec_command\", \"version\": 1}".to_owned(),
        "a < b, <tool_cal".to_owned(),
    ] {
        let answer = read_text(&task(), &text);
        assert_eq!((answer.text(), answer.calls().len()), (text, 0));
    }
    for no_calls in [json!({ "tools": [] }), json!({ "tool_choice": "none" })] {
        assert_eq!(read_text(&with(task(), no_calls), HERMES).text(), HERMES);
    }
}

#[test]
fn mention_of_a_tag_does_not_stop_the_stream() {
    let text = format!("The <tool_call> tag {}", "goes on and on ".repeat(30));
    assert_eq!(read(&chunk(text.clone())).deltas("output_text"), text);
}

#[test]
fn call_that_is_both_parsed_and_leaked_runs_once() {
    let untyped = "<function=exec_command><parameter=cmd>ls</parameter><parameter=yield_time_ms>5</parameter></function>";
    for leak in [&format!("<tool_call>{HERMES}</tool_call>"), untyped] {
        let parsed = fragment(
            0,
            "a",
            "exec_command",
            r#"{"cmd": "ls", "yield_time_ms": 5}"#,
        );
        assert_eq!(
            read(&stream([json!(leak), parsed])).calls().len(),
            1,
            "{leak}"
        );
    }
}

#[test]
fn call_inside_a_think_block_runs_only_if_the_turn_ends_there() {
    let thought = format!("<think>I should look.\n<tool_call>{HERMES}</tool_call>");
    assert_eq!(read_text(&task(), &thought).calls().len(), 1);
    assert_eq!(
        read_text(&task(), &format!("{thought}</think>No need."))
            .calls()
            .len(),
        0
    );
}
