//! What clients may ask of the agent. The host owns the thread, its folder and its model provider.

use crossdex_session::codex::{TurnParams, outcome_of};
use crossdex_session::rpc::Message;
use crossdex_session::{Answer, Error, Frame, Input, Outcome, Result, SessionId};
use crossdex_session::{ApprovalKind, Pending};
use serde_json::{Map, Value, json};

/// Codex's own limit.
const LONGEST_TEXT: usize = 1 << 20;
const OWNED_PARAMS: [&str; 7] = [
    "cwd",
    "runtimeWorkspaceRoots",
    "environments",
    "modelProvider",
    "dynamicTools",
    "path",
    "history",
];
/// On the session's own thread, these would make the agent differ from the log.
const OWNED_METHODS: [&str; 10] = [
    "turn/start",
    "thread/resume",
    "thread/unsubscribe",
    "thread/archive",
    "thread/unarchive",
    "thread/delete",
    "thread/revert",
    "thread/rollback",
    "thread/name/set",
    "initialize",
];

/// Relayed requests that have the agent call its model or run a command.
pub const STARTS_A_RUN: [&str; 3] = [
    "thread/compact/start",
    "review/start",
    "thread/shellCommand",
];

/// A client's request that may go to the agent.
pub struct Relayable {
    pub id: Value,
    pub method: String,
    pub params: Value,
}

/// The params of `turn/start` for this input, less the thread.
pub fn turn_from(input: &Input) -> Result<Value> {
    let invalid = |reason: &str| Error::Invalid(reason.to_owned());
    let mut params = match input.frame.as_ref().map(|frame| Message::parse(&frame.0)) {
        None => Map::new(),
        Some(Ok(
            Message::Notification {
                method,
                params: Value::Object(params),
            }
            | Message::Request {
                method,
                params: Value::Object(params),
                ..
            },
        )) if method == "turn/start" => params,
        Some(_) => return Err(invalid("source_raw must be a turn/start frame")),
    };
    if input.text.chars().count() > LONGEST_TEXT {
        return Err(invalid(
            "the input is over the limit of 1,048,576 characters",
        ));
    }
    if params
        .get("input")
        .and_then(Value::as_array)
        .is_none_or(Vec::is_empty)
    {
        let text =
            (!input.text.trim().is_empty()).then(|| json!({ "type": "text", "text": input.text }));
        let parts: Vec<_> = text
            .into_iter()
            .chain(
                input
                    .images
                    .iter()
                    .map(|url| json!({ "type": "image", "url": url })),
            )
            .collect();
        if parts.is_empty() {
            return Err(invalid("the input is blank"));
        }
        params.insert("input".into(), parts.into());
    } else if !input.images.is_empty() {
        return Err(invalid(
            "give `images` or the input of `source_raw`, not both",
        ));
    }
    if !input
        .images
        .iter()
        .all(|url| url.starts_with("data:image/"))
    {
        return Err(invalid("an image is a data URL"));
    }
    params.retain(|name, _| !OWNED_PARAMS.contains(&name.as_str()));
    params.insert("clientUserMessageId".into(), json!(input.key));
    Ok(params.into())
}

/// The model that the params of `turn/start` or `thread/settings/update` name.
pub fn model_in(params: &Value) -> Option<String> {
    TurnParams::settings_in(params)
        .wanted_model()
        .map(str::to_owned)
}

/// Names this model wherever the params name one.
pub fn set_model(params: &mut Value, model: &str) {
    params["model"] = model.into();
    if let Some(named) = params.pointer_mut("/collaborationMode/settings/model") {
        *named = model.into();
    }
}

/// Reads a frame as a request that may go to the agent. `None` for notifications, and for methods
/// that the host keeps to itself.
pub fn relayable(frame: &Frame, session: SessionId) -> Result<Option<Relayable>> {
    let message = Message::parse(&frame.0).map_err(|error| Error::Invalid(error.message))?;
    let Message::Request {
        id,
        method,
        mut params,
    } = message
    else {
        return Ok(None);
    };
    let opens_a_thread = method == "thread/start" || method == "thread/fork";
    let is_on_own_thread = params["threadId"]
        .as_str()
        .is_none_or(|thread| thread.parse() == Ok(session));
    if (opens_a_thread && params["ephemeral"] != true)
        || (is_on_own_thread && OWNED_METHODS.contains(&&*method))
    {
        return Ok(None);
    }
    let sets_up_a_thread = opens_a_thread
        || ["thread/resume", "thread/settings/update", "turn/start"].contains(&&*method);
    if sets_up_a_thread && let Some(params) = params.as_object_mut() {
        params.retain(|name, _| !OWNED_PARAMS.contains(&name.as_str()));
        if let Some(config) = params.get_mut("config").and_then(Value::as_object_mut) {
            config.retain(|key, value| {
                !key.starts_with("model_provider") && (key != "web_search" || value == "disabled")
            });
        }
    }
    Ok(Some(Relayable { id, method, params }))
}

/// The result that a Codex client gave for an approval, if it gave one.
pub(crate) fn native_answer(answer: &Answer) -> Result<Option<Value>> {
    let agrees = |said| (said == Outcome::Approve) == (answer.outcome == Outcome::Approve);
    match answer.frame.as_ref().map(|frame| Message::parse(&frame.0)) {
        None => Ok(None),
        Some(Ok(Message::Response {
            reply: Ok(result), ..
        })) if outcome_of(&result).is_some_and(agrees) => Ok(Some(result)),
        Some(_) => Err(Error::Invalid(
            "source_raw must be a response that plainly says the same as `outcome`".to_owned(),
        )),
    }
}

/// What the history keeps of a question. What the user typed may be secret, and is left out.
pub fn answer_in_words(pending: &Pending, answer: &Answer) -> Option<String> {
    let details = &pending.payload.details;
    let is_answered = answer.outcome == Outcome::Approve;
    if pending.payload.kind == ApprovalKind::McpElicitation
        && details.get("requestedSchema")?["properties"]
            .as_object()
            .is_some_and(|fields| !fields.is_empty())
    {
        return Some(format!(
            "{} The form was {}.",
            details.get("message")?.as_str()?,
            if is_answered { "filled in" } else { "declined" }
        ));
    }
    let native = native_answer(answer).ok()?;
    let given = native
        .as_ref()
        .map(|result| &result["answers"])
        .or(answer.content.as_ref())
        .unwrap_or(&Value::Null);
    let line = |asked: &Value| {
        let answers = given[asked["id"].as_str()?]["answers"]
            .as_array()
            .cloned()
            .unwrap_or_default();
        let labels = asked["options"]
            .as_array()
            .into_iter()
            .flatten()
            .map(|option| &option["label"]);
        let chosen: Vec<_> = labels
            .filter(|label| answers.contains(label))
            .filter_map(Value::as_str)
            .collect();
        let outcome = match &chosen[..] {
            _ if !is_answered || answers.is_empty() => "Not answered.".to_owned(),
            [] => "Answered in the user's own words.".to_owned(),
            chosen => format!("Answered: {}", chosen.join(", ")),
        };
        Some(format!("{} {outcome}", asked["question"].as_str()?))
    };
    Some(
        details
            .get("questions")?
            .as_array()?
            .iter()
            .filter_map(line)
            .collect::<Vec<_>>()
            .join("\n"),
    )
}
