//! The client of one exchange.

use crate::providers::login::Login;
use crate::routing::Route;
use axum::Extension;
use axum::http::HeaderMap;
use crossdex_translate::{Client, Transport, Wire};
use std::sync::{Arc, Mutex};

use crate::gateway::Gateway;
use crate::origin::Origin;

/// Codex acts rightly only on errors inside a stream, and other clients expect a status.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum ClientKind {
    Codex,
    Other,
    /// A check of one model, for which no other may stand in.
    Probe,
}

/// What the route and the headers say of a request.
#[derive(Clone)]
pub(crate) struct Form {
    pub wire: Wire,
    /// Gemini's model, and whether to stream.
    pub in_url: Option<(String, bool)>,
    pub betas: Option<String>,
    /// The client's id for its conversation.
    pub conversation: Option<String>,
}

impl Form {
    pub fn of(wire: Wire) -> Self {
        Self {
            wire,
            in_url: None,
            betas: None,
            conversation: None,
        }
    }
}

/// Who asks, and how the reply reaches them.
#[derive(Clone)]
pub(crate) struct Asker {
    pub client_kind: ClientKind,
    pub form: Form,
    pub origin: Origin,
    pub transport: Transport,
    /// It names a version of that spec, which differs a little from OpenAI's API.
    pub is_of_open_responses: bool,
    pub login: Option<Arc<Login>>,
    /// Set if the gateway itself asks, in order to answer another request.
    pub errand: Option<ErrandRoute>,
}

#[derive(Clone)]
pub(crate) struct ErrandRoute {
    pub route: Route,
    /// If the model is to search, this gets its provider's stream, in which the sources are.
    pub stream: Option<Arc<Mutex<Vec<u8>>>>,
}

impl Asker {
    /// Codex is known by its headers, since under app-server the user agent is that of its client.
    pub fn of(
        origin: Option<Extension<Origin>>,
        headers: &HeaderMap,
        transport: Transport,
    ) -> Self {
        let is_codex = headers
            .keys()
            .any(|name| name.as_str().starts_with("x-codex-"));
        let client_kind = if is_codex {
            ClientKind::Codex
        } else {
            ClientKind::Other
        };
        Self {
            client_kind,
            form: Form::of(Wire::Responses),
            origin: Origin::of(origin, headers),
            transport,
            is_of_open_responses: headers.contains_key("openresponses-version"),
            login: Login::in_headers(headers),
            errand: None,
        }
    }

    /// A client of another wire is not Codex, so it cannot use the ChatGPT plan.
    pub fn on_another_wire(
        origin: Option<Extension<Origin>>,
        headers: &HeaderMap,
        wire: Wire,
        in_url: Option<(String, bool)>,
    ) -> Self {
        let header = |name| Some(headers.get(name)?.to_str().ok()?.to_owned());
        let betas = header("anthropic-beta").filter(|_| wire == Wire::Anthropic);
        let conversation = header("x-claude-code-session-id").or_else(|| header("x-session-id"));
        Self {
            client_kind: ClientKind::Other,
            form: Form {
                wire,
                in_url,
                betas,
                conversation,
            },
            ..Self::probe(Origin::of(origin, headers))
        }
    }

    /// What may become of a demand of its that cannot be met.
    pub fn client(&self, gateway: &Gateway) -> Client {
        match self.client_kind {
            _ if self.errand.is_some() => Client::Program,
            // A probe asks as Codex would.
            ClientKind::Codex | ClientKind::Probe => Client::Codex,
            ClientKind::Other if gateway.witness_of(&self.origin).is_some() => Client::Agent,
            ClientKind::Other => Client::Program,
        }
    }

    pub fn probe(origin: Origin) -> Self {
        Self {
            client_kind: ClientKind::Probe,
            form: Form::of(Wire::Responses),
            origin,
            transport: Transport::Stream,
            is_of_open_responses: false,
            login: None,
            errand: None,
        }
    }
}
