//! Who may call the gateway and read the metrics. The sessions' routes always need a token.

use std::sync::Arc;

use anyhow::Result;
use crossdex_server::access::Keyring;
use crossdex_server::token::Token;
use crossdex_server::{Area, Guard, Open, Site};
use crossdex_setup::own_token;

use crate::cli::ServeArguments;

/// Who may use the gateway's routes and the metrics.
pub struct Guards {
    pub models: Guard,
    pub metrics: Guard,
}

impl Guards {
    /// `of_the_sessions` is `None` if there are no sessions, and so no store of tokens.
    pub fn new(
        of_the_sessions: Option<Arc<Keyring>>,
        arguments: &ServeArguments,
        site: &Site,
    ) -> Result<Self> {
        let is_token_chosen = own_token::in_variable(own_token::VARIABLE).is_some();
        let is_private = site.is_loopback && !is_token_chosen && !arguments.background;
        let to_models = match &site.public_url {
            _ if arguments.no_auth => Open::ToAll,
            _ if !is_private => Open::ToNone,
            Some(public) => Open::UnlessThrough(public.clone()),
            None => Open::ToAll,
        };
        let to_metrics = if is_private && site.public_url.is_none() {
            Open::ToAll
        } else {
            Open::ToNone
        };
        let needs_the_stored_token = !is_token_chosen && !matches!(to_models, Open::ToAll);
        if needs_the_stored_token {
            tracing::info!(target: "server", "clients need the token in {}", own_token::file()?.display());
        }
        let access = match of_the_sessions {
            Some(access) => access,
            None if is_token_chosen || needs_the_stored_token => {
                Keyring::new(own_token::get()?, None)
            }
            // Nobody needs it, and there may be nowhere to keep one.
            None => Keyring::new(Token::random()?, None),
        };
        Ok(Self {
            models: Guard {
                access: access.clone(),
                area: Area::Models,
                open: to_models,
            },
            metrics: Guard {
                access,
                area: Area::Watching,
                open: to_metrics,
            },
        })
    }
}
