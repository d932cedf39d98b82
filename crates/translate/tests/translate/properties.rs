use crossdex_testkit::chat::{calling, stream};
use crossdex_testkit::responses::*;
use crossdex_testkit::{Answer, Value, json, usually};
use crossdex_translate::{Quirk, Target, Wire};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::{select, subsequence};
use proptest::test_runner::RngSeed;

use crate::{read_pieces, sent_to, target, task};

/// `text` must survive translation if the item has any.
fn item(kind: u8, id: &str, text: &str) -> Value {
    match kind {
        0 => user(text),
        1 => developer(text),
        2 => assistant(text),
        3 => with(call(id), json!({ "arguments": text })),
        4 => {
            json!({ "type": "custom_tool_call", "call_id": id, "name": "apply_patch", "input": text })
        }
        5 => output(id, json!(text)),
        6 => output(id, json!([image(), { "type": "input_text", "text": text }])),
        7 => assistant(""),
        _ => json!({ "type": "reasoning", "summary": [], "encrypted_content": "gAAAAA" }),
    }
}

/// What a provider's cache goes by, in order. Cache marks move on with each request, and are no
/// part of it.
fn prompt(body: &Value) -> Vec<String> {
    let fixed =
        ["tools", "system", "systemInstruction", "instructions"].map(|member| &body[member]);
    let history = ["messages", "contents", "input"]
        .iter()
        .filter_map(|member| body[member].as_array())
        .flatten();
    // Where roles must alternate, the last message may gain blocks.
    let blocks = history.flat_map(|message| {
        match message["content"]
            .as_array()
            .or(message["parts"].as_array())
        {
            Some(blocks) => blocks
                .iter()
                .map(|block| json!([message["role"], block]))
                .collect(),
            None => vec![message.clone()],
        }
    });
    fixed
        .into_iter()
        .cloned()
        .chain(blocks)
        .map(|part| {
            part.to_string()
                .replace(r#","cache_control":{"type":"ephemeral"}"#, "")
        })
        .collect()
}

fn read(stream: &str) -> Answer {
    read_pieces(&target([]), &task(), [stream.as_bytes()])
}

fn soup(words: &'static [&'static str], joiner: &'static str) -> impl Strategy<Value = String> {
    vec(select(words), 0..12).prop_map(move |words| words.join(joiner))
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, cases: usually(512, 20_000), ..ProptestConfig::default() })]

    #[test]
    fn any_history_is_accepted_and_loses_no_text(
        shape in vec((0..9u8, select(&["a", "b", "c", ""][..])), 0..16),
        quirks in subsequence(Quirk::all().collect::<Vec<_>>(), 0..8),
        has_tools: bool,
        wire in select(&Wire::ALL[..]),
    ) {
        let items = shape.iter().enumerate().map(|(n, (kind, id))| item(*kind, id, &format!("mark{n}x \"é\\\n")));
        let request = if has_tools { request(items) } else { with(request(items), json!({ "tools": [] })) };
        // Quirks are the needs of Chat providers, which another wire's provider may refuse.
        let target = Target { wire, ..target(quirks.into_iter().filter(|_| wire == Wire::Chat)) };
        let body = sent_to(&target, &request).to_string();
        for (n, _) in shape.iter().enumerate().filter(|(_, (kind, _))| *kind < 7) {
            prop_assert_eq!(body.matches(&format!("mark{n}x")).count(), 1);
        }
    }

    /// Each step is a reply, the results of its calls, and perhaps a notice among them or a user's
    /// message after them.
    #[test]
    fn each_request_extends_the_one_before(steps in vec((0..3usize, any::<[bool; 4]>()), 1..8), wire in select(&Wire::ALL[..])) {
        let sent = |history: &[Value]| prompt(&sent_to(&Target { wire, ..target([]) }, &request(history.to_vec())));
        let mut history = vec![developer("rules"), user("task")];
        let mut before = sent(&history);
        for (calls, [is_interrupted, has_notice, has_image, has_user]) in steps {
            let ids = &["a", "b"][..calls];
            history.push(assistant(if is_interrupted { "" } else { "text" }));
            history.extend(ids.iter().map(|id| call(id)));
            history.extend(has_notice.then(|| developer("notice")));
            history.extend(ids.iter().map(|id| item(if has_image { 6 } else { 5 }, id, "output")));
            history.extend((has_user || calls == 0).then(|| user("more")));
            let after = sent(&history);
            prop_assert!(after.starts_with(&before));
            before = after;
        }
    }

    #[test]
    fn salvage_does_not_depend_on_how_text_is_cut(text in soup(&[
        "<think>", "</think>", "<tool_call>", "</tool_call>", "<function=exec_command>", "</function>", "<parameter=cmd>", "</parameter>",
        "{\"name\":\"exec_command\",\"arguments\":{}}", "```", "`", "\n", " ", "é", "<", "{", "<｜DSML｜", "◁think▷",
    ], "")) {
        let (whole, by_letter) = (read(&stream([&*text])), read(&stream(text.chars().map(String::from))));
        prop_assert_eq!(whole.response(), by_letter.response());
        let says_nothing = whole.text().trim().is_empty() && whole.calls().is_empty();
        prop_assert_eq!(whole.outcome(), if says_nothing { "server_error" } else { "completed" });
    }

    #[test]
    fn repaired_patch_needs_no_more_repair(patch in soup(&[
        "*** Begin Patch", "*** End Patch", "*** Add File: é", "*** Update File: b", "*** Delete File: c", "*** Move to: d", "*** End of File",
        "@@", "@@ -1 +1 @@", "@@ é @@", "--- a/e", "+++ b/e", "diff --git", "+new", "-old", " kept", "bare", "", "```",
    ], "\n").prop_filter("blank", |patch| !patch.trim().is_empty())) {
        let repair = |patch: &str| read(&calling("apply_patch", &json!({ "input": patch }).to_string())).arguments().remove(0);
        let once = repair(&patch);
        prop_assert_eq!(repair(&once), once);
    }
}
