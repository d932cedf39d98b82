//! Giving a new session what was asked for, or refusing it.

use std::sync::Arc;

use crossdex_agent::{KnownAgent, ModelWish};
use crossdex_session::{
    Access, Basis, Destination, NewSession, Result, SessionRecord, Settings, did_you_mean,
};

use super::{Lifecycle, NewRecord, invalid};
use crate::sessions::supervisor::check_cost_can_be_kept;

/// They are part of the session's record.
const LONGEST_INSTRUCTIONS: usize = 256 << 10;
const MOST_MODELS_NAMED: usize = 8;

impl Lifecycle {
    /// Gives the session the access, settings and instructions that were asked for, or refuses them.
    pub(super) async fn with_choices(
        &self,
        mut session: SessionRecord,
        basis: Basis<'_>,
        spec: &NewSession,
    ) -> Result<NewRecord> {
        let known = &self.agents.find(Some(&session.agent))?;
        spec.limits.check()?;
        let granted = Access::grant(known.traits(), basis, spec.access())?;
        session.set_access(granted.access);
        session.session_id = spec.session_id.unwrap_or(session.session_id);
        session.limits = session.limits.overlaid(spec.limits);
        session.race_id = spec.race_id;
        session.ephemeral = spec.ephemeral;
        session.is_left_alone |= spec.is_left_alone;

        let asked = spec.settings.clone().beyond(&session.settings);
        check_choices(known, &asked, spec)?;
        let model = if spec.on_gateway {
            &spec.settings.model
        } else {
            &asked.model
        };
        let wish = ModelWish {
            model: model.as_deref(),
            is_of_the_gateway: spec.on_gateway,
            lent: None,
        };
        self.choose_model(known, &mut session, wish).await?;
        session.settings.effort = asked.effort.or(session.settings.effort);
        session.settings.mode = asked.mode.or(session.settings.mode);
        if !spec.instructions.is_empty() {
            session.instructions = spec.instructions.clone();
        }
        let mut warnings = Vec::from_iter(granted.warning);
        warnings.extend(self.settle_seal(known, &mut session, spec).await?);
        Ok(NewRecord {
            session,
            warnings,
            files: None,
        })
    }

    async fn choose_model(
        &self,
        known: &Arc<KnownAgent>,
        session: &mut SessionRecord,
        wish: ModelWish<'_>,
    ) -> Result<()> {
        let choice = known.spec.launcher.choose_model(session, wish).await;
        if let Ok(choice) = &choice {
            check_cost_can_be_kept(&self.node.limits.get(), session, choice)?;
        }
        let uses_its_own =
            known.abilities().has_own_models && !wish.is_of_the_gateway && !session.is_on_gateway();
        match (choice, wish.model) {
            (_, Some(model)) if uses_its_own => {
                self.check_has_model(known, model).await?;
                session.settings.model = Some(model.to_owned());
            }
            (Ok(choice), model) if !uses_its_own => {
                if let Some(model) = choice.model.or(model.map(str::to_owned)) {
                    session.settings.model = Some(model);
                }
                session.has_price = choice.has_price;
                // Whose login it is depends on the variables that the session is yet to be lent.
                if matches!(choice.destination, Destination::Gateway { .. }) {
                    session.destination = Some(choice.destination);
                }
            }
            (Err(reason), Some(_)) => return invalid(reason),
            // Its first input will say what is wrong, if anything is.
            _ => {}
        }
        Ok(())
    }

    async fn check_has_model(&self, known: &Arc<KnownAgent>, model: &str) -> Result<()> {
        let agent = known.describe(&self.workspace).await;
        if agent.problem.is_some() || agent.has_model(model) {
            return Ok(());
        }
        let ids = agent.models.iter().map(|model| model.id.as_str());
        let some: Vec<_> = ids.clone().take(MOST_MODELS_NAMED).collect();
        invalid(format!(
            "{} has no model {model:.100}{}; it has {}",
            known.spec.name,
            did_you_mean(model, ids),
            some.join(", ")
        ))
    }
}

fn check_choices(known: &KnownAgent, asked: &Settings, spec: &NewSession) -> Result<()> {
    let agent = &known.spec.name;
    if !known.abilities().takes_instructions && !spec.instructions.tools.is_empty() {
        return invalid(format!("{agent} takes no `dynamicTools`; only Codex does"));
    }
    if !known.abilities().takes_instructions && !spec.instructions.is_empty() {
        return invalid(format!(
            "{agent} takes no instructions from a client; put them in the first message"
        ));
    }
    if let Some(provider) = &asked.model_provider
        && provider != Settings::GATEWAY
        && provider != agent
    {
        return invalid(
            "the host chooses the provider by the model; give the model as provider/model",
        );
    }
    let tools = Some(serde_json::json!(spec.instructions.tools).to_string());
    let instructions = [
        &spec.instructions.base,
        &spec.instructions.developer,
        &tools,
    ];
    if instructions
        .into_iter()
        .flatten()
        .any(|text| text.len() > LONGEST_INSTRUCTIONS)
    {
        return invalid(format!(
            "instructions and tools may be at most {} KiB long",
            LONGEST_INSTRUCTIONS >> 10
        ));
    }
    if spec.on_gateway && spec.settings.model.is_none() {
        return invalid("`on_gateway` needs a model in `settings`");
    }
    Ok(())
}
