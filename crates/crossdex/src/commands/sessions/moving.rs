//! `sessions import` and `sessions fork`.

use anyhow::{Context, Result, bail};
use crossdex_session::{
    Agent, Destination, Excerpt, Fork, Import, NewSession, Session, Sessions, Turn,
};
use crossdex_setup::codex::PROVIDER;
use crossdex_setup::codex::importing::{self, FoundThread};
use crossdex_setup::codex::threads::Thread;
use crossdex_setup::home;

use super::Invocation;
use crate::cli::{ForkArguments, NewArguments};

const NAME_A_MODEL: &str = "name the model to go on with, as in --model provider/model";

impl Invocation<'_> {
    /// With no thread, the last of this folder.
    pub(super) async fn import(
        &self,
        thread: Option<String>,
        name: Option<String>,
        choices: &NewArguments,
    ) -> Result<()> {
        let thread = match thread {
            Some(name) => Thread::Named(name.trim().to_owned()),
            None => Thread::Latest {
                within: Some(std::fs::canonicalize(".")?),
                interactive_only: false,
            },
        };
        let found = importing::find(&home::state()?, &thread)?;
        let mut spec = NewSession {
            name,
            ..choices.spec(self.place)?
        };
        if choices.workspace.is_none() && self.place.url().is_none() {
            spec.workspace = Some(found.folder.clone());
        }
        let is_chosen = spec.settings.model.is_some();
        if !is_chosen {
            spec.settings.model = Some(same_model(&found, &self.host.agent(None).await?)?);
        }
        let session = self
            .host
            .import(Import {
                session: spec,
                thread_id: found.id,
                files: found.files,
            })
            .await?;
        // Another provider may have a model of the same name. It has been sent nothing yet.
        if let (Some(pin), Some(Destination::Gateway { url, .. }), false) =
            (&found.pin, &session.destination, is_chosen)
            && *url != pin.url
        {
            self.host.discard(session.session_id).await?;
            bail!(
                "the thread was on {}, which the host does not have; {NAME_A_MODEL}",
                pin.url
            );
        }
        self.announce(session).await
    }

    pub(super) async fn fork(&self, parent: Session, asked: ForkArguments) -> Result<()> {
        let ForkArguments {
            name,
            turn,
            new: choices,
            ..
        } = asked;
        let mut spec = choices.spec(self.place)?;
        spec.workspace.take_if(|_| choices.workspace.is_none());
        let mut before_run_id = None;
        if let Some(turn) = turn {
            let turns = self
                .host
                .excerpt(parent.session_id, Excerpt::turns_alone())
                .await?
                .turns;
            let last = Turn::named(&turns, &turn)?.position;
            let next = turns.into_iter().find(|turn| turn.position > last);
            before_run_id = next.map(|turn| turn.id);
            spec.worktree.get_or_insert_default();
        }
        let fork = Some(Fork {
            session_id: parent.session_id,
            before_run_id,
            checkpoint_id: None,
        });
        self.announce(self.host.create(NewSession { name, fork, ..spec }).await?)
            .await
    }
}

/// The host's name for the model that the thread was on. No other stands in for it.
fn same_model(thread: &FoundThread, host: &Agent) -> Result<String> {
    let model = thread
        .model
        .as_ref()
        .with_context(|| format!("the thread names no model; {NAME_A_MODEL}"))?;
    let names = match (thread.provider.as_str(), &thread.pin) {
        (PROVIDER, Some(pin)) => vec![pin.to_string(), pin.model.clone()],
        (PROVIDER, None) => vec![model.clone()],
        // The host is on the same Codex settings.
        _ if host.takes_any_model => return Ok(model.clone()),
        ("openai", _) => vec![format!("chatgpt/{model}")],
        _ => Vec::new(),
    };
    let is_listed = |name: &String| !host.takes_any_model && host.has_model(name);
    names.into_iter().find(is_listed).with_context(|| {
        format!("the thread was on {model}, which the host does not have; {NAME_A_MODEL}")
    })
}
