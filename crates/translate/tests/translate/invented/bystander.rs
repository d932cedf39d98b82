//! A second client of an invented provider. Its requests must be unharmed by the first one's refusals.

use crossdex_testkit::{Value, json};
use crossdex_translate::Wire;
use fastrand::Rng;

/// Each can be found in any provider's request that has it.
pub const MARKS: [&str; 9] = [
    "3217",
    "0.625",
    "QllTVEFOREVS",
    "^bystander$",
    "mcp__lab__t0",
    "bystanders_tool",
    "\"system\"",
    "systemInstruction",
    "\"instructions\"",
];

/// A request with some of the marks, on any wire but Responses.
pub fn request(rng: &mut Rng) -> (Wire, Value) {
    let image = "iVBORw0KQllTVEFOREVS";
    let mut schema = json!({ "type": "object", "properties": { "id": { "type": "string" } } });
    if rng.bool() {
        schema["properties"]["id"]["pattern"] = json!("^bystander$");
    }
    // One tool has the name of the first client's, which a provider may have refused.
    let names = &["bystanders_tool", "mcp__lab__t0"][..rng.usize(0..=2)];
    let tools =
        |form: &dyn Fn(&str) -> Value| Value::from_iter(names.iter().map(|name| form(name)));
    let wire = rng
        .choice([Wire::Chat, Wire::Anthropic, Wire::Gemini])
        .unwrap();
    let has_an_image = rng.bool();
    let parts = |text: Value, image: Value| {
        Value::from_iter([text].into_iter().chain(has_an_image.then_some(image)))
    };
    let text = json!({ "type": "text", "text": "Something else." });
    let temperature = rng.bool().then_some(0.625);
    let rules = rng.bool().then_some("Other rules.");
    let mut request = match wire {
        Wire::Anthropic => json!({
            "max_tokens": 3217, "temperature": temperature, "system": rules,
            "messages": [{ "role": "user", "content": parts(text, json!({ "type": "image", "source": { "type": "base64", "media_type": "image/png", "data": image } })) }],
            "tools": tools(&|name| json!({ "name": name, "input_schema": schema })),
        }),
        Wire::Gemini => json!({
            "generationConfig": { "maxOutputTokens": 3217, "temperature": temperature },
            "contents": [{ "role": "user", "parts": parts(json!({ "text": "Something else." }), json!({ "inlineData": { "mimeType": "image/png", "data": image } })) }],
            "tools": tools(&|name| json!({ "functionDeclarations": [{ "name": name, "parametersJsonSchema": schema }] })),
        }),
        _ => json!({
            "max_tokens": 3217, "temperature": temperature,
            "messages": [{ "role": "user", "content": parts(text, json!({ "type": "image_url", "image_url": { "url": format!("data:image/png;base64,{image}") } })) }],
            "tools": tools(&|name| json!({ "type": "function", "function": { "name": name, "parameters": schema } })),
        }),
    };
    let members = request.as_object_mut().unwrap();
    members.retain(|_, value| !value.is_null() && *value != json!([]));
    (wire, request)
}
