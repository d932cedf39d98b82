//! The URLs of one provider.

use crossdex_translate::{Body, Wire};
use serde_json::Value;
use url::Url;

use crate::providers::presets::Cloud;
use crate::providers::provider::Provider;

/// The models that Bedrock's Mantle host serves under `/openai/v1`. It has the others under `/v1`.
const UNDER_OPENAI_ON_MANTLE: [&str; 3] = ["openai.gpt-", "google.gemma-4", "xai."];
const MISTRALS: [&str; 2] = ["mistral", "codestral"];

impl Provider {
    pub(crate) fn url(&self, wire: Wire, path: &str) -> Url {
        let base = &self.base_url;
        match (self.cloud(), wire) {
            (Some(Cloud::Bedrock), Wire::Anthropic) if !base.has_path() => {
                base.join(&format!("anthropic/v1/{path}"))
            }
            (Some(Cloud::Bedrock), _) if !base.has_path() => {
                base.join(&format!("openai/v1/{path}"))
            }
            (Some(Cloud::Vertex), _) if self.names_a_route() => base.join(path),
            (Some(Cloud::Vertex), Wire::Anthropic) => {
                base.join(&format!("publishers/anthropic/{path}"))
            }
            (Some(Cloud::Vertex), Wire::Gemini) => base.join(&format!("publishers/google/{path}")),
            (Some(Cloud::Vertex), Wire::Responses) => {
                base.join(&format!("publishers/openai/v1/{path}"))
            }
            (Some(Cloud::Vertex), Wire::Chat) => base.join(&format!("endpoints/openapi/{path}")),
            // A resource on Azure has Claude's route beside OpenAI's.
            (_, Wire::Anthropic)
                if self.is_azure() && base.path().trim_end_matches('/') == "/openai/v1" =>
            {
                let mut url = base.whole();
                url.set_path(&format!("anthropic/v1/{path}"));
                url.set_query(None);
                url
            }
            (_, Wire::Anthropic) => base.versioned("v1", path),
            (_, Wire::Gemini) => base.versioned("v1beta", path),
            (_, Wire::Chat | Wire::Responses) => base.join(path),
        }
    }

    /// Where a model is asked for a reply.
    pub(crate) fn reply_url(&self, wire: Wire, model: &str) -> Url {
        match wire {
            Wire::Chat if self.is_mistral_on_vertex(wire, model) => {
                let mut url = self.base_url.join("publishers/mistralai/models");
                name_model(
                    &mut url,
                    model.trim_start_matches("mistralai/"),
                    "streamRawPredict",
                );
                url
            }
            Wire::Chat if self.is_at_mantles_root(model) => {
                self.base_url.join("v1/chat/completions")
            }
            Wire::Responses if self.is_at_mantles_root(model) => self.base_url.join("v1/responses"),
            Wire::Chat => self.url(wire, "chat/completions"),
            Wire::Responses => self.url(wire, "responses"),
            Wire::Anthropic if self.cloud() == Some(Cloud::Vertex) => {
                self.model_url(wire, model, "streamRawPredict")
            }
            Wire::Anthropic => self.url(wire, "messages"),
            Wire::Gemini => {
                let mut url = self.model_url(wire, model, "streamGenerateContent");
                if !url.query_pairs().any(|(name, _)| name == "alt") {
                    url.query_pairs_mut().append_pair("alt", "sse");
                }
                url
            }
        }
    }

    fn model_url(&self, wire: Wire, model: &str, verb: &str) -> Url {
        let mut url = self.url(wire, "models");
        name_model(&mut url, model.trim_start_matches("models/"), verb);
        url
    }

    /// The body as it is sent. Mistral on Vertex wants its model named there without publisher and version.
    pub(crate) fn body_for(&self, wire: Wire, model: &str, body: Body) -> Body {
        if !self.is_mistral_on_vertex(wire, model) {
            return body;
        }
        let name = model.trim_start_matches("mistralai/").split('@').next();
        match serde_json::from_slice(&body) {
            Ok(Value::Object(mut members)) if name != Some(model) => {
                members.insert("model".to_owned(), name.into());
                Value::Object(members).to_string().into_bytes().into()
            }
            _ => body,
        }
    }

    /// Whether its URL binds requests to one region, which may cost more.
    pub(crate) fn is_regional(&self) -> bool {
        let mut from_location = self
            .base_url
            .path()
            .split('/')
            .skip_while(|part| *part != "locations");
        match self.cloud() {
            Some(Cloud::Vertex) => from_location
                .nth(1)
                .is_some_and(|location| location != "global"),
            _ => self.base_url.host().ends_with(".api.openai.com"),
        }
    }

    fn is_mistral_on_vertex(&self, wire: Wire, model: &str) -> bool {
        self.cloud() == Some(Cloud::Vertex)
            && wire == Wire::Chat
            && !self.names_a_route()
            && MISTRALS.iter().any(|family| model.starts_with(family))
    }

    fn is_at_mantles_root(&self, model: &str) -> bool {
        let is_under_openai = UNDER_OPENAI_ON_MANTLE
            .iter()
            .any(|family| model.contains(family))
            && !model.contains("gpt-oss");
        self.base_url.host().starts_with("bedrock-mantle.")
            && !self.base_url.has_path()
            && !is_under_openai
    }

    /// A URL that already names a route is the user's own choice.
    fn names_a_route(&self) -> bool {
        ["/publishers/", "/endpoints/"]
            .iter()
            .any(|part| self.base_url.path().contains(part))
    }

    fn is_azure(&self) -> bool {
        self.preset.is_some_and(|preset| preset.table == "azure")
    }

    fn cloud(&self) -> Option<Cloud> {
        self.preset?.cloud
    }
}

fn name_model(url: &mut Url, model: &str, verb: &str) {
    if let Ok(mut path) = url.path_segments_mut() {
        // As one segment, whatever the client put in the model's name.
        path.push(&format!("{model}:{verb}"));
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::providers::presets::presets;

    #[test]
    fn mantle_has_most_models_under_its_root() {
        let provider = Provider {
            preset: presets().get("bedrock"),
            ..Provider::at("https://bedrock-mantle.us-east-1.api.aws".parse().unwrap())
        };
        for (wire, model, path) in [
            (Wire::Chat, "openai.gpt-oss-120b", "/v1/chat/completions"),
            (Wire::Chat, "zai.glm-5", "/v1/chat/completions"),
            (Wire::Chat, "xai.grok-4.6", "/openai/v1/chat/completions"),
            (Wire::Responses, "openai.gpt-5.5", "/openai/v1/responses"),
            (
                Wire::Anthropic,
                "anthropic.claude-opus-5",
                "/anthropic/v1/messages",
            ),
        ] {
            assert_eq!(provider.reply_url(wire, model).path(), path);
        }
    }
}
