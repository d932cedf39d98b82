//! The URLs of one provider.

use crossdex_translate::Wire;
use url::Url;

use crate::providers::presets::Cloud;
use crate::providers::provider::Provider;

impl Provider {
    pub(crate) fn url(&self, wire: Wire, path: &str) -> Url {
        let base = &self.base_url;
        // A URL that already names a route is the user's own choice.
        let names_a_route = ["/publishers/", "/endpoints/"]
            .iter()
            .any(|part| base.path().contains(part));
        match (self.cloud(), wire) {
            (Some(Cloud::Bedrock), Wire::Anthropic) if !base.has_path() => {
                base.join(&format!("anthropic/v1/{path}"))
            }
            (Some(Cloud::Bedrock), _) if !base.has_path() => {
                base.join(&format!("openai/v1/{path}"))
            }
            (Some(Cloud::Vertex), _) if names_a_route => base.join(path),
            (Some(Cloud::Vertex), Wire::Anthropic) => {
                base.join(&format!("publishers/anthropic/{path}"))
            }
            (Some(Cloud::Vertex), Wire::Gemini) => base.join(&format!("publishers/google/{path}")),
            (Some(Cloud::Vertex), Wire::Responses) => {
                base.join(&format!("publishers/openai/v1/{path}"))
            }
            (Some(Cloud::Vertex), Wire::Chat) => base.join(&format!("endpoints/openapi/{path}")),
            (_, Wire::Anthropic) => base.versioned("v1", path),
            (_, Wire::Gemini) => base.versioned("v1beta", path),
            (_, Wire::Chat | Wire::Responses) => base.join(path),
        }
    }

    /// Where a model is asked for a reply.
    pub(crate) fn reply_url(&self, wire: Wire, model: &str) -> Url {
        match wire {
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
        if let Ok(mut path) = url.path_segments_mut() {
            // As one segment, whatever the client put in the model's name.
            path.push(&format!("{}:{verb}", model.trim_start_matches("models/")));
        }
        url
    }

    fn cloud(&self) -> Option<Cloud> {
        self.preset?.cloud
    }
}
