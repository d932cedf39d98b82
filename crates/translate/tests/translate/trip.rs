//! One request of any client, all the way to a scripted provider and back.

use crossdex_testkit::{Value, json};
use crossdex_translate::{
    Client, Echo, Failure, Reader, Reply, Target, Translation, Transport, Wire, parse, translate,
};

use crate::target;

pub fn on(wire: Wire) -> Target {
    Target { wire, ..target([]) }
}

/// A request that says "hi", with these members too.
pub fn asking(wire: Wire, members: Value) -> Value {
    let hello = json!([{ "role": "user", "content": "hi" }]);
    let mut request = match wire {
        Wire::Chat => json!({ "messages": hello }),
        Wire::Anthropic => json!({ "messages": hello, "max_tokens": 9000 }),
        Wire::Gemini => json!({ "contents": [{ "role": "user", "parts": [{ "text": "hi" }] }] }),
        Wire::Responses => json!({ "input": hello }),
    };
    let more = members.as_object().unwrap().clone();
    request.as_object_mut().unwrap().extend(more);
    request
}

/// The member that declares the tools `look` and `leap`.
pub fn tools(wire: Wire) -> Value {
    let schema = json!({ "type": "object", "properties": { "at": { "type": "integer" } } });
    let each = ["look", "leap"].map(|name| match wire {
        Wire::Chat => {
            json!({ "type": "function", "function": { "name": name, "parameters": schema } })
        }
        Wire::Anthropic => json!({ "name": name, "input_schema": schema }),
        Wire::Gemini => {
            json!({ "functionDeclarations": [{ "name": name, "parametersJsonSchema": schema }] })
        }
        Wire::Responses => json!({ "type": "function", "name": name, "parameters": schema }),
    });
    json!(each)
}

pub fn translated(client: Client, wire: Wire, request: &Value, target: &Target) -> Translation {
    let text = request.to_string();
    let mut request = parse(wire, text.as_bytes()).unwrap();
    request.client = client;
    translate(&request, target)
}

#[track_caller]
pub fn body_of(translation: &Translation) -> Value {
    assert!(translation.refusal.is_none(), "{:?}", translation.refusal);
    serde_json::from_slice(&translation.body).unwrap()
}

/// What a client got.
pub struct Got {
    pub stream: String,
    pub document: Value,
    pub failure: Option<Failure>,
}

impl Got {
    pub fn events(&self) -> Vec<Value> {
        let data = self
            .stream
            .lines()
            .filter_map(|line| line.strip_prefix("data: "));
        data.filter_map(|json| serde_json::from_str(json).ok())
            .collect()
    }

    /// All of it, in either form.
    pub fn text(&self) -> String {
        format!("{}{}", self.stream, self.document)
    }
}

pub fn sse(events: &[Value]) -> String {
    events
        .iter()
        .map(|event| format!("data: {event}\n\n"))
        .collect()
}

pub fn trip(
    wire: Wire,
    request: &Value,
    target: &Target,
    streams: bool,
    from_provider: &str,
) -> Got {
    let text = request.to_string();
    let mut request = parse(wire, text.as_bytes()).unwrap();
    request.stream = streams;
    let translation = translate(&request, target);
    assert!(translation.refusal.is_none(), "{:?}", translation.refusal);
    let mut reader = Reader::new(translation.plan);
    let mut reply = match wire {
        Wire::Responses => Reply::new(
            &target.model,
            [7; 32],
            0,
            Transport::Stream,
            Echo::full(&request),
        ),
        _ => Reply::answering(&request, &target.model, [7; 32], 0),
    };
    let mut deltas = Vec::new();
    let mut pieces = from_provider.as_bytes().chunks(7);
    let failure = pieces
        .try_for_each(|piece| reader.feed(piece, &mut deltas))
        .and_then(|()| reader.finish(&mut deltas))
        .err();
    for delta in deltas {
        reply.push(delta, reader.plan());
    }
    if let Some(failure) = &failure {
        reply.fail(failure);
    }
    assert!(reply.is_over());
    let mut stream = Vec::new();
    while reply.has_events() {
        stream.extend(reply.take_events());
    }
    let is_whole = !streams && failure.is_none();
    Got {
        stream: if streams {
            String::from_utf8(stream).unwrap()
        } else {
            String::new()
        },
        document: if is_whole {
            serde_json::from_str(&reply.whole()).unwrap()
        } else {
            Value::Null
        },
        failure,
    }
}
