//! Real requests, in the shapes that Codex sends.

use crossdex_gateway::{
    CatalogModel, Class, Cure, Effort, Failure, Gateway, Origin, Quirk, Route, Toolset,
};
use serde_json::{Value, json};
use std::sync::Arc;

/// The outcome of one check.
pub(super) enum Finding {
    Good(String),
    Skipped(String),
    /// It works, though not as well as it could.
    Warning(String),
    Failure(String),
}

/// 64 pixels square.
const RED_SQUARE: &str = "data:image/png;base64,iVBORw0KGgoAAAANSUhEUgAAAEAAAABACAIAAAAlC+aJAAAAS0lEQVR42u3PQQkAAAgAsetfWiP4FgYrsKZeS0BAQEBAQEBAQEBAQEBAQEBAQEBAQEBAQEBAQEBAQEBAQEBAQEBAQEBAQEBAQEDgsqnc8OJg6Ln3AAAAAElFTkSuQmCC";
const CONTENT: &str = "The word is marmalade.";
/// Past the shortest prefix that any provider caches.
const CACHED_TOKENS: u64 = 5000;
const OTHER_MODEL: &str = "Codex needs that, so turn on the server's tool-call parser, or try other toolsets with `crossdex doctor --jobs`";

pub(super) struct Probes<'p> {
    pub gateway: &'p Arc<Gateway>,
    pub model: &'p CatalogModel,
    pub route: &'p Route,
}

type Probed = Result<Finding, Failure>;

fn user(text: &str) -> Value {
    json!({ "type": "message", "role": "user", "content": [{ "type": "input_text", "text": text }] })
}

fn items(response: &Value) -> &[Value] {
    response["output"].as_array().map_or(&[], Vec::as_slice)
}

fn text(response: &Value) -> String {
    items(response)
        .iter()
        .filter_map(|item| item["content"][0]["text"].as_str())
        .collect::<String>()
        .to_lowercase()
}

impl Probes<'_> {
    /// Tries the model in each way, and adds what it finds.
    pub async fn run(&self, findings: &mut Vec<(&'static str, Finding)>) {
        if self.route.backend.provider().is_plan() {
            return findings.push((
                "tool loop",
                Finding::Skipped("only Codex itself can use its login".to_owned()),
            ));
        }
        let is_native = self.model.facts.toolset.unwrap_or_default() == Toolset::Native;
        let looped = if is_native {
            self.tool_loop().await
        } else {
            self.first_action().await
        };
        let is_answering = looped.is_ok();
        findings.push(("tool loop", self.finding(looped)));
        for check in ["patch", "image", "cache"] {
            let probed = match check {
                _ if !is_answering => Ok(Finding::Skipped("the model does not answer".to_owned())),
                "patch" if !is_native => Ok(Finding::Skipped(
                    "crossdex writes the patches under this toolset".to_owned(),
                )),
                "patch" => self.patch().await,
                "image" => self.image().await,
                _ => self.cache().await,
            };
            findings.push((check, self.finding(probed)));
        }
    }

    fn finding(&self, probed: Probed) -> Finding {
        probed.unwrap_or_else(|failure| {
            let provider = self.route.backend.provider();
            let cure = match failure.class {
                Class::Auth => format!(
                    "correct {}",
                    provider.key_variable.as_deref().unwrap_or("the key")
                ),
                Class::OutOfMoney => "top up the account, or wait for its allowance".to_owned(),
                Class::RateLimit | Class::Overload => {
                    "try again later, or give the model a `fallback`".to_owned()
                }
                Class::Stopped => "the provider's safety rules stopped it".to_owned(),
                Class::Overflow => "give the model a larger window".to_owned(),
                Class::BadRequest => {
                    "check the model and --wire; --dump DIR saves the exchange".to_owned()
                }
            };
            Finding::Failure(format!("{:.300}; {cure}", failure.message))
        })
    }

    async fn ask(&self, input: &[Value], tools: Value) -> Result<Value, Failure> {
        let effort = self
            .model
            .facts
            .efforts
            .as_deref()
            .and_then(|ladder| Effort::Low.clamp_to(ladder));
        let request = json!({
            "model": self.model.id, "instructions": "You are a coding agent. Be brief.", "input": input, "tools": tools,
            "parallel_tool_calls": true, "reasoning": effort.map(|effort| json!({ "effort": effort })),
            "store": false, "include": ["reasoning.encrypted_content"], "prompt_cache_key": "crossdex-doctor",
        });
        crossdex_gateway::ask(self.gateway, Origin::default(), &request).await
    }

    async fn tool_loop(&self) -> Probed {
        let parameters = json!({ "type": "object", "properties": { "path": { "type": "string" } }, "required": ["path"] });
        let tools = json!([{ "type": "function", "name": "read_file", "description": "Reads a file.", "parameters": parameters }]);
        let mut history = vec![user(
            "Read the file note.txt with the tool, then tell me its word.",
        )];
        let first = self.ask(&history, tools.clone()).await?;
        let calls = items(&first)
            .iter()
            .filter(|item| item["type"] == "function_call");
        let results: Vec<_> = calls
            .map(|call| json!({ "type": "function_call_output", "call_id": call["call_id"], "output": CONTENT }))
            .collect();
        if results.is_empty() {
            return Ok(Finding::Failure(format!(
                "the model called no tool; {OTHER_MODEL}"
            )));
        }
        history.extend(items(&first).iter().cloned().chain(results));
        Ok(
            match text(&self.ask(&history, tools).await?).contains("marmalade") {
                true => Finding::Good("it called a tool and used the result".to_owned()),
                false => Finding::Failure(format!(
                    "the model did not use the tool's result; {OTHER_MODEL}"
                )),
            },
        )
    }

    /// Under a toolset, only Codex can run the loop.
    async fn first_action(&self) -> Probed {
        let tools = json!([{ "type": "function", "name": "exec_command", "parameters": { "type": "object" } }]);
        let response = self
            .ask(&[user("Which word is in the file note.txt?")], tools)
            .await?;
        let has_acted = items(&response)
            .iter()
            .any(|item| item["type"] == "function_call");
        Ok(if has_acted {
            Finding::Good(
                "it chose an action; `crossdex doctor --jobs` tries whole jobs".to_owned(),
            )
        } else {
            Finding::Failure(
                "the model chose no action; `crossdex doctor --jobs` tries the other toolsets"
                    .to_owned(),
            )
        })
    }

    async fn patch(&self) -> Probed {
        let about = "Edits files. The input is a patch from `*** Begin Patch` to `*** End Patch`; `*** Add File: PATH` is followed by `+` lines.";
        let tools = json!([{ "type": "custom", "name": "apply_patch", "description": about }]);
        let response = self
            .ask(
                &[user(
                    "Use apply_patch to add the file hello.txt, holding the line: hello",
                )],
                tools,
            )
            .await?;
        let patch = items(&response)
            .iter()
            .find_map(|item| item["input"].as_str())
            .unwrap_or_default()
            .trim();
        Ok(
            match patch.starts_with("*** Begin Patch\n*** Add File: ")
                && patch.contains("\n+")
                && patch.ends_with("*** End Patch")
            {
                true => Finding::Good("it wrote a valid patch".to_owned()),
                false => Finding::Failure(
                    "the model wrote no valid patch; choose a stronger one".to_owned(),
                ),
            },
        )
    }

    async fn image(&self) -> Probed {
        if self.model.facts.images == Some(false) {
            return Ok(Finding::Skipped("the model takes no images".to_owned()));
        }
        let mut question = user("What colour is this image? Answer in one English word.");
        if let Some(parts) = question["content"].as_array_mut() {
            parts.push(json!({ "type": "input_image", "image_url": RED_SQUARE }))
        }
        let answer = text(&self.ask(&[question], json!([])).await?);
        let cure = format!(
            "set `images = false` under {}",
            self.route.backend.provider().config_key(&self.route.id)
        );
        Ok(
            match answer
                .split(|letter: char| !letter.is_alphabetic())
                .any(|word| word == "red")
            {
                _ if self
                    .route
                    .backend
                    .learned(&self.route.id)
                    .iter()
                    .any(|cure| {
                        matches!(cure, Cure::Quirk(Quirk::NoImages | Quirk::SkipImages))
                    }) =>
                {
                    Finding::Warning(format!("the provider refuses images; {cure}"))
                }
                true => Finding::Good("it saw the image".to_owned()),
                false => Finding::Warning(format!(
                    "the model did not see that the image is red; if it is text-only, {cure}"
                )),
            },
        )
    }

    async fn cache(&self) -> Probed {
        let lines = CACHED_TOKENS.min(self.model.window() / 4) / 8;
        let filler: String = (0..lines)
            .map(|number| format!("Line {number} of a long file.\n"))
            .collect();
        let mut history = vec![user(&format!("{filler}Reply with the word: one"))];
        let first = self.ask(&history, json!([])).await?;
        history.extend(
            items(&first)
                .iter()
                .cloned()
                .chain([user("Reply with the word: two")]),
        );
        let usage = &self.ask(&history, json!([])).await?["usage"];
        Ok(match usage["input_tokens_details"]["cached_tokens"].as_u64() {
            Some(cached @ 1..) => Finding::Good(format!("{cached} of {} tokens were cached", usage["input_tokens"])),
            _ => Finding::Warning(
                "no cached tokens were reported; if the provider charges for them, long threads will cost more"
                    .to_owned(),
            ),
        })
    }
}
