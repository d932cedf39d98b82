//! The tokens of a private gateway. Each hosted session has its own, which says whose a request is.

use anyhow::Result;
use crossdex_gateway::Origin;
use crossdex_server::token::{self, Token};
use crossdex_session::SessionId;
use secrecy::ExposeSecret;

/// Derives every token from one secret that never leaves the process, so none has to be remembered.
#[derive(Clone)]
pub(super) struct Passes {
    secret: Token,
}

impl Passes {
    /// Makes a new secret for the tokens.
    pub fn new() -> Result<Self> {
        Ok(Self {
            secret: Token::random()?,
        })
    }

    /// A session's token. `None` stands for a Codex that is in no session.
    pub fn token_of(&self, session: Option<SessionId>) -> Token {
        let holder = session.map(|id| id.to_string()).unwrap_or_default();
        let proof = token::hash(&Token::new(&format!(
            "{holder}.{}",
            self.secret.0.expose_secret()
        )));
        Token::new(&format!("{proof}.{holder}"))
    }

    /// Whose token this is, if it is one of these.
    pub fn origin_of(&self, presented: &Token) -> Option<Origin> {
        let (_, holder) = presented.0.expose_secret().split_once('.')?;
        let session = holder.parse().ok();
        let origin = Origin {
            session: session.map(|id: SessionId| id.to_string()),
            pass: Some(presented.0.clone()),
            ..Origin::default()
        };
        self.token_of(session).is(presented).then_some(origin)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn token_stands_for_its_own_session_on_its_own_gateway() {
        let passes = Passes::new().unwrap();
        let own = SessionId::new_v4();
        let other = SessionId::new_v4();
        let session_of = |token: &Token| passes.origin_of(token).map(|origin| origin.session);
        let token = passes.token_of(Some(own));
        assert_eq!(session_of(&token), Some(Some(own.to_string())));
        assert_eq!(session_of(&passes.token_of(None)), Some(None));
        for holder in [other.to_string(), String::new(), "junk".to_owned()] {
            let altered = token.0.expose_secret().replace(&own.to_string(), &holder);
            assert_eq!(session_of(&Token::new(&altered)), None);
        }
        assert_eq!(
            session_of(&Passes::new().unwrap().token_of(Some(own))),
            None
        );
    }
}
