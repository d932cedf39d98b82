//! Finds the fewest quirks with which a chat template shows the model all of a thread.

use serde_json::{Value, json};

use crate::client::responses::parse;
use crate::conversation::{Quirk, Quirks, Target};
use crate::translation::translate;

/// The most drastic first, since that is the order in which they are taken back.
const CURES: [Quirk; 6] = [
    Quirk::CallsAsText,
    Quirk::BareSchemas,
    Quirk::SystemAsUser,
    Quirk::AlternateRoles,
    Quirk::NineCharCallIds,
    Quirk::OneCallPerStep,
];
/// Each of these words that is in a sample must be in its prompt.
const MARKS: [&str; 8] = [
    "xq_instructions",
    "xq_tool",
    "xq_request",
    "xq_first_call",
    "xq_second_call",
    "xq_first_result",
    "xq_second_result",
    "xq_next_request",
];

/// What a server made of a request.
pub enum Rendering {
    Prompt(String),
    Refused,
    /// It cannot render prompts, or did not answer.
    Unknown,
}

/// A thread at three moments: its start, after two calls, and after a second message.
fn samples(model: &str, quirks: Quirks) -> Vec<Vec<u8>> {
    let user = |text| json!({ "role": "user", "content": text });
    let call = |id: &str, command| {
        let arguments = json!({ "cmd": command }).to_string();
        json!({ "type": "function_call", "call_id": id, "name": "exec_command", "arguments": arguments })
    };
    let result =
        |id: &str, text| json!({ "type": "function_call_output", "call_id": id, "output": text });
    let [first, second] = ["a", "b"].map(|letter| letter.repeat(32));
    let thread = [
        user("Here is the project."),
        user("xq_request"),
        call(&first, "xq_first_call"),
        call(&second, "xq_second_call"),
        result(&first, "xq_first_result"),
        result(&second, "xq_second_result"),
        json!({ "role": "assistant", "content": "Done." }),
        user("xq_next_request"),
    ];
    let parameters = json!({ "type": "object", "properties": { "cmd": { "type": "string", "description": "A command." } }, "required": ["cmd"] });
    let tools = json!([
        { "type": "function", "name": "exec_command", "description": "xq_tool", "parameters": parameters },
        { "type": "custom", "name": "apply_patch" },
    ]);
    let target = Target {
        model: model.to_owned(),
        quirks,
        ..Target::default()
    };
    let sample = |input: &[Value]| {
        let body = json!({ "instructions": "xq_instructions", "input": input, "tools": tools })
            .to_string();
        Some(
            translate(&parse(body.as_bytes()).ok()?, &target)
                .body
                .to_vec(),
        )
    };
    [&thread[..2], &thread[..6], &thread[..]]
        .into_iter()
        .filter_map(sample)
        .collect()
}

/// `None` if the server does not tell.
async fn shows_all<F: Future<Output = Rendering>>(
    model: &str,
    quirks: Quirks,
    render: &impl Fn(Vec<u8>) -> F,
) -> Option<bool> {
    for sample in samples(model, quirks) {
        let sent = String::from_utf8_lossy(&sample).into_owned();
        match render(sample).await {
            Rendering::Prompt(prompt) => {
                if MARKS
                    .iter()
                    .any(|mark| sent.contains(mark) && !prompt.contains(mark))
                {
                    return Some(false);
                }
            }
            Rendering::Refused => return Some(false),
            Rendering::Unknown => return None,
        }
    }
    Some(true)
}

/// What rendering has shown of a template.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Verdict {
    /// With these quirks, and no fewer, the model sees everything.
    Needs(Quirks),
    /// No quirk helps.
    Hopeless,
    Unknown,
}

/// `likely` are the quirks that the server's own flags suggest. `render` gets Chat requests.
pub async fn examine<F: Future<Output = Rendering>>(
    model: &str,
    likely: Quirks,
    render: impl Fn(Vec<u8>) -> F,
) -> Verdict {
    let mut needed = None;
    for quirks in [likely, CURES.into_iter().collect()] {
        match shows_all(model, quirks, &render).await {
            Some(true) => {
                needed = Some(quirks);
                break;
            }
            Some(false) => {}
            None => return Verdict::Unknown,
        }
    }
    let Some(mut needed) = needed else {
        return Verdict::Hopeless;
    };
    for cure in CURES {
        let fewer = needed.iter().filter(|quirk| *quirk != cure).collect();
        if needed.has(cure) && shows_all(model, fewer, &render).await == Some(true) {
            needed = fewer;
        }
    }
    Verdict::Needs(needed)
}
