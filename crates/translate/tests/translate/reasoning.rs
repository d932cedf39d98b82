use crossdex_testkit::chat::{fragment, stream};
use crossdex_testkit::responses::*;
use crossdex_testkit::{Value, json};
use crossdex_translate::{Quirk, Target};

use crate::{read, read_from, read_text, sent, sent_to, target, task};

const LS: &str = r#"{"cmd":"ls"}"#;

/// The assistant message that `target` gets after this reply and the results of its calls.
fn replayed_to(target: &Target, deltas: impl IntoIterator<Item = Value>) -> Value {
    let answer = read(&stream(deltas));
    let results = answer
        .calls()
        .into_iter()
        .map(|call| result(call["call_id"].as_str().unwrap()));
    sent_to(
        target,
        &request(
            [user("task")]
                .into_iter()
                .chain(answer.items())
                .chain(results),
        ),
    )["messages"][1]
        .clone()
}

fn replayed(deltas: impl IntoIterator<Item = Value>) -> Value {
    replayed_to(&target([]), deltas)
}

fn signed(index: u8, id: &str) -> Value {
    let mut delta = fragment(index, id, "exec_command", LS);
    delta["tool_calls"][0]["extra_content"] = json!({ "google": { "thought_signature": "c2ln" } });
    delta
}

#[test]
fn reasoning_streams_as_a_summary_and_returns_under_its_own_name() {
    for field in ["reasoning_content", "reasoning", "reasoning_text"] {
        let deltas = [
            json!({ field: "I \"should\" " }),
            json!({ field: "look.\n", "content": "" }),
            json!("ok"),
        ];
        assert_eq!(
            read(&stream(deltas.clone())).deltas("reasoning_summary_text"),
            "I \"should\" look.\n"
        );
        assert_eq!(
            replayed(deltas),
            json!({ "role": "assistant", "content": "ok", field: "I \"should\" look.\n" })
        );
    }
    assert_eq!(
        read(&stream([
            json!({ "reasoning_content": "once", "reasoning": "once" }),
            json!("ok")
        ]))
        .thought(),
        "once"
    );
}

#[test]
fn reasoning_between_texts_returns_whole() {
    let message = replayed([
        json!({ "reasoning": "a" }),
        json!("x"),
        json!({ "reasoning": "b" }),
        json!("y"),
    ]);
    assert_eq!(
        (&message["reasoning"], &message["content"]),
        (&json!("ab"), &json!("xy"))
    );
}

#[test]
fn reasoning_of_a_cut_attempt_gives_way_to_the_retry() {
    let thought = |text| {
        read(&stream([json!({ "reasoning": text }), json!("ok")]))
            .items()
            .remove(0)
    };
    assert_eq!(
        sent(&request([
            user("task"),
            thought("first"),
            thought("second"),
            assistant("ok")
        ]))["messages"][1]["reasoning"],
        "second"
    );
}

#[test]
fn details_return_whole_and_in_order() {
    let encrypted = json!({ "type": "reasoning.encrypted", "data": "c2VjcmV0", "index": 0 });
    let piece = |members| json!({ "reasoning_details": [with(json!({ "type": "reasoning.text", "index": 0 }), members)] });
    let deltas = [
        piece(json!({ "text": "a" })),
        piece(json!({ "text": "b" })),
        json!("ok"),
        piece(json!({ "signature": "s" })),
        json!({ "reasoning_details": [encrypted] }),
    ];
    assert_eq!(read(&stream(deltas.clone())).thought(), "ab");
    assert_eq!(
        replayed(deltas)["reasoning_details"],
        json!([{ "type": "reasoning.text", "index": 0, "text": "ab", "signature": "s" }, encrypted])
    );
}

#[test]
fn signature_returns_on_its_call_even_if_the_id_was_made_up_or_rewritten() {
    let message = replayed_to(
        &target([Quirk::NineCharCallIds]),
        [
            json!("text first"),
            signed(0, ""),
            fragment(1, "b", "exec_command", LS),
        ],
    );
    assert_eq!(
        message["tool_calls"][0]["extra_content"]["google"]["thought_signature"],
        "c2ln"
    );
    assert_eq!(message["tool_calls"][1].get("extra_content"), None);
}

#[test]
fn state_goes_back_only_to_its_issuer() {
    let deltas = || {
        [
            json!({ "reasoning": "mine", "reasoning_details": [{ "type": "reasoning.encrypted" }] }),
            signed(0, "a"),
        ]
    };
    let keeps = |host: &str, model: &str| {
        let message = replayed_to(
            &Target {
                host: host.into(),
                model: model.into(),
                ..target([])
            },
            deltas(),
        )
        .to_string();
        ["mine", "reasoning.encrypted", "c2ln"].map(|state| message.contains(state))
    };
    assert_eq!(keeps("provider.test", "vendor/test-2-mini"), [true; 3]);
    assert_eq!(keeps("provider.test", "other-model"), [false; 3]);
    assert_eq!(keeps("elsewhere.test", "test-model"), [false; 3]);
}

#[test]
fn demanded_reasoning_is_the_real_text_if_there_is_any() {
    let other = Target {
        model: "other".into(),
        ..target([Quirk::ReasoningRequired, Quirk::SignatureRequired])
    };
    let message = replayed_to(
        &other,
        [
            json!({ "reasoning": "real" }),
            signed(0, "a"),
            fragment(1, "b", "exec_command", LS),
        ],
    );
    assert_eq!(message["reasoning_content"], "real");
    let signatures = [0, 1].map(|call| {
        message["tool_calls"][call]["extra_content"]["google"]["thought_signature"].as_str()
    });
    assert_eq!(signatures, [Some("skip_thought_signature_validator"), None]);
    assert_eq!(
        replayed_to(&other, [signed(0, "a")])["reasoning_content"],
        "(The reasoning of this step is not available.)"
    );
}

/// Users' histories hold envelopes like this one for good.
#[test]
fn version_1_envelope_opens() {
    let sealed = "crossdex1.eyJpc3N1ZXIiOnsid2lyZSI6ImNoYXQiLCJob3N0IjoicHJvdmlkZXIudGVzdCIsIm1vZGVsIjoidGVzdC1tb2RlbCJ9LCJ0aG91Z2h0Ijp7Im9yaWdpbiI6InJlYXNvbmluZ19jb250ZW50IiwidGV4dCI6InBsYW4ifSwiZGV0YWlscyI6W3sibiI6MX1dLCJzaWduYXR1cmUiOnsicyI6Mn0sImNhbGxfc2lnbmF0dXJlcyI6eyJhIjp7InMiOjN9fX0";
    let item =
        |sealed: &str| json!({ "type": "reasoning", "summary": [], "encrypted_content": sealed });
    let message = |sealed| {
        sent(&request([
            user("task"),
            item(sealed),
            call("a"),
            result("a"),
        ]))["messages"][1]
            .clone()
    };
    let opened = message(sealed);
    assert_eq!(
        [
            &opened["reasoning_content"],
            &opened["reasoning_details"],
            &opened["extra_content"],
            &opened["tool_calls"][0]["extra_content"]
        ],
        [
            &json!("plan"),
            &json!([{ "n": 1 }]),
            &json!({ "s": 2 }),
            &json!({ "s": 3 })
        ]
    );
    for unreadable in [&sealed[..40], "gAAAAABciphertext", "crossdex9.e30"] {
        assert_eq!(message(unreadable).as_object().unwrap().len(), 3);
    }
}

#[test]
fn only_a_leading_think_block_is_reasoning() {
    for (written, thought, text) in [
        (
            "\n<think>\nplan < 3</think>\n\nAnswer <think>kept</think>\n",
            "plan < 3",
            "Answer <think>kept</think>\n",
        ),
        ("<think>\n\n</think>\n\nAnswer", "", "Answer"),
        ("[THINK]plan[/THINK]Answer", "plan", "Answer"),
        (
            "<think>never closed</thi",
            "never closed</thi",
            "never closed",
        ),
        (
            "The tag is </think>\nand so on",
            "",
            "The tag is </think>\nand so on",
        ),
        ("plan.</think>\n\nAnswer", "plan.", "Answer"),
        ("</think>Answer", "", "Answer"),
        ("plan\n</think>\n\nAnswer", "plan\n", "Answer"),
        (
            "Close it with </think> or:\n```\n</think>\n```",
            "",
            "Close it with </think> or:\n```\n</think>\n```",
        ),
        (
            "Like so:\n<think>\nhm\n</think>\n",
            "",
            "Like so:\n<think>\nhm\n</think>\n",
        ),
        ("<thin air>", "", "<thin air>"),
    ] {
        let answer = read_text(&task(), written);
        assert_eq!((&*answer.thought(), &*answer.text()), (thought, text));
    }
    assert_eq!(
        replayed([json!("<think>plan</think>ok")])["content"],
        "<think>\nplan\n</think>\n\nok"
    );
    let answer = read_from(
        &target([Quirk::StartsInThink]),
        &task(),
        &stream(["plan</think>ok"]),
    );
    assert_eq!(
        (answer.thought(), answer.deltas("output_text")),
        ("plan".into(), "ok".into())
    );
}
