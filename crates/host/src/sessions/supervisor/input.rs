//! Taking input: settling where it goes and in which environment, then starting a run or joining
//! one.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use crossdex_agent::{ModelChoice, ModelWish, requests};
use crossdex_session::{
    Activity, Body, Draft, Environment, Error, Input, Result, SessionRecord, Settings, Tip,
    failure_code, hint,
};
use serde_json::Value;

use super::{AgentLock, RETRY_AFTER, Supervisor, busy, check_cost_can_be_kept, stop};
use crate::sessions::shells;

/// Just after a run starts and just before it ends, the agent knows no active turn.
const RETRIES: usize = 30;
const LONGEST_KEY: usize = 256;

/// The input without its images, and the agent's request for it. Copying megabytes must not hold up other sessions.
async fn turn_from(mut input: Input, mask: Environment) -> Result<(Input, Value)> {
    let convert = move || {
        input.text = mask.without_secrets(input.text);
        input.frame = input
            .frame
            .map(|frame| mask.without_secrets(frame.0.to_string()).into());
        let turn = requests::turn_from(&input)?;
        input.images.clear();
        Ok((input, turn))
    };
    tokio::task::spawn_blocking(convert)
        .await
        .map_err(|error| Error::Unavailable(error.to_string()))?
}

impl Supervisor {
    /// Starts a run or joins the open one, and gives its id. The run is in the log before the agent hears of it, so an agent that cannot start fails a
    /// run that users can see.
    pub async fn input(self: Arc<Self>, input: Input) -> Result<String> {
        if input
            .key
            .as_ref()
            .is_some_and(|key| key.len() > LONGEST_KEY)
        {
            return Err(Error::Invalid(format!(
                "the input's key is over {LONGEST_KEY} bytes long"
            )));
        }
        let mut held = self.lock().await;
        if let Some(key) = input.key.clone()
            && let Some(run) = self
                .log
                .node
                .store
                .logs
                .run_of_input(self.log.id, key)
                .await?
        {
            return Ok(run);
        }
        let session = self.session().await?;
        session.check_lifetime()?;
        if input.needs_its_own_turn && session.activity != Activity::Idle {
            return Err(busy(&session, "is working", "another turn"));
        }
        let (input, mut turn) = turn_from(input, self.log.node.mask_for(self.log.id)).await?;
        if !held.as_ref().is_some_and(|agent| agent.is_alive())
            && self.log.room.lock().await.is_none()
        {
            drop(self.log.node.room_for_agent()?);
        }
        self.last_sender.send_replace(input.by.clone());
        if let Some(run) = self.join_open_run(&held, &input, &turn).await? {
            return Ok(run);
        }
        if input.frame.is_some() {
            self.log.node.shells.return_to_the_tui(self.log.id);
        }
        let picked = self
            .other_model(requests::model_in(&turn).as_deref())
            .await?;
        if let Some(model) = self.prepare(&mut held, picked.as_deref()).await? {
            requests::set_model(&mut turn, &model);
        }
        let run = uuid::Uuid::new_v4().to_string();
        self.log.checkpoints.call_off();
        let warning = self
            .log
            .node
            .busy_checkout_warning(&self.session().await?)
            .await?;
        let mut drafts = held
            .as_ref()
            .map(|agent| agent.expect_run(&run))
            .unwrap_or_default();
        drafts.push(Draft::new(
            Some(&run),
            Body::RunStarted {
                prompt: input.text,
                input_key: input.key,
            },
        ));
        drafts.extend(warning.map(|text| Draft::new(Some(&run), Body::Notice { text })));
        let begin = |tip: &mut Tip| {
            for draft in drafts {
                tip.push(draft);
            }
            tip.session.expect_check(input.check);
            tip.session.trigger = input.trigger;
        };
        self.log
            .update(begin)
            .await
            .inspect_err(|_| abandon_run(&held))?;
        tokio::spawn(self.hand_over(held, run.clone(), turn));
        Ok(run)
    }

    async fn hand_over(self: Arc<Self>, mut held: AgentLock, run: String, turn: Value) {
        let outcome = async {
            let agent = self.agent(&mut held).await?;
            let briefing = self.briefing_for(&*agent, &run).await?;
            agent.start_run(&run, turn, briefing).await
        };
        let failure = match outcome.await {
            Ok(()) => return,
            Err(Error::CalledOff) => Body::run_completed(true),
            Err(error) => Body::RunFailed {
                code: failure_code::AGENT_LOST,
                message: error.to_string(),
            },
        };
        abandon_run(&held);
        while matches!(
            self.log.append(Some(&run), failure.clone()).await,
            Err(Error::Unavailable(_))
        ) {
            tokio::time::sleep(RETRY_AFTER * 5).await;
        }
    }

    async fn join_open_run(
        &self,
        held: &AgentLock,
        input: &Input,
        turn: &Value,
    ) -> Result<Option<String>> {
        for _ in 0..RETRIES {
            let open = self
                .log
                .look(|tip| tip.fold.run_id().map(str::to_owned))
                .await?;
            let Some((run, agent)) = open.zip(held.as_ref().filter(|agent| agent.has_run())) else {
                return Ok(None);
            };
            if let Some(model) = self
                .other_model(requests::model_in(turn).as_deref())
                .await?
            {
                let reason =
                    format!("the run under way is not on {model:.100}; wait for it or cancel it");
                return Err(Error::Conflict(reason));
            }
            // Shows that the store can be written before the agent acts on anything.
            self.log
                .update(|tip| tip.session.last_event_at.0 += 1)
                .await?;
            // Codex would take the message into a `!command` turn, and never answer it.
            let runs_a_users_command = |tip: &Tip| {
                tip.fold.items.iter().any(|item| {
                    item.command()
                        .is_some_and(|tool| tool.input["by_user"] == true)
                })
            };
            if !self.log.look(runs_a_users_command).await? && agent.steer(turn).await? {
                let added = Body::InputAdded {
                    text: input.text.clone(),
                    input_key: input.key.clone(),
                };
                let join = |tip: &mut Tip| {
                    tip.push(Draft::new(Some(&run), added));
                    tip.session.expect_check(input.check.clone());
                };
                return self.log.update(join).await.map(|()| Some(run));
            }
            tokio::time::sleep(RETRY_AFTER).await;
        }
        Err(Error::Conflict(
            "the run under way takes no more input; wait for it or cancel it".to_owned(),
        ))
    }

    /// The TUI names the session's model in every turn, which is no choice of its user's.
    async fn other_model(&self, named: Option<&str>) -> Result<Option<String>> {
        let own = self
            .log
            .look(|tip| tip.session.settings.model.clone())
            .await?;
        Ok(named
            .filter(|named| Some(*named) != own.as_deref() && *named != Settings::UNKNOWN_MODEL)
            .map(str::to_owned))
    }

    /// Before settings go to the agent. A model that is named outright is a choice, even if the
    /// name is the old one.
    pub(super) async fn prepare_settings(
        &self,
        held: &mut AgentLock,
        params: &mut Value,
    ) -> Result<()> {
        let outright = params["model"].as_str().map(str::to_owned);
        let Some(picked) = outright.or(self
            .other_model(requests::model_in(params).as_deref())
            .await?)
        else {
            return Ok(());
        };
        if let Some(model) = self.prepare(held, Some(&picked)).await? {
            requests::set_model(params, &model);
        }
        Ok(())
    }

    /// Makes sure that the conversation has somewhere to go, and stops an idle agent that was
    /// started for another model or environment. Returns what the agent must call the model, if the
    /// launcher decides that.
    pub(super) async fn prepare(
        &self,
        held: &mut AgentLock,
        picked: Option<&str>,
    ) -> Result<Option<String>> {
        let model = self.choose_model(picked).await?.model;
        let Some(agent) = held.as_ref().filter(|agent| agent.is_alive()) else {
            return Ok(model);
        };
        let session = self.session().await?;
        let is_idle = session.activity == Activity::Idle;
        let has_commands = self.log.look(|tip| !tip.fold.running_on.is_empty()).await?;
        let lent = self.log.node.shells.of(self.log.id);
        let differences = shells::differences(agent.lent_variables(), lent.as_deref());
        let has_other_variables = !differences.is_empty();
        if is_idle && has_other_variables && has_commands {
            self.log
                .node
                .shells
                .go_back_to(self.log.id, agent.lent_variables());
            return Err(Error::Conflict(format!(
                "this shell's variables differ from the agent's ({:.200}), and starting it again would end commands that \
                 still run{}",
                Vec::from_iter(differences).join(", "),
                hint("use the same shell, or end them with `crossdex sessions cancel`")
            )));
        }
        // A seal and an own login have their own copy, or write that file themselves.
        let has_old_settings = !session.is_sealed()
            && session.is_on_gateway()
            && self.known(&session)?.spec.launcher.settings_changed_at()
                != *self.settings_seen.borrow();
        let lacks_the_model = session
            .settings
            .model
            .is_some_and(|model| !agent.has_model(&model));
        let is_outdated = (model.is_some() && self.has_old_config.load(Ordering::Relaxed))
            || has_old_settings
            || self.other_confinement().await?.is_some();
        if is_idle && !has_commands && (has_other_variables || lacks_the_model || is_outdated) {
            stop(held).await;
        }
        Ok(model)
    }

    /// Settles where the conversation goes, and records that.
    pub(super) async fn choose_model(&self, picked: Option<&str>) -> Result<ModelChoice> {
        let session = self.session().await?;
        let choice = self.ask_launcher(&session, picked).await?;
        check_cost_can_be_kept(&self.log.node.limits.get(), &session, &choice)?;
        let renames = choice.model.is_some() && choice.model != session.settings.model;
        if renames
            || session.destination.as_ref() != Some(&choice.destination)
            || session.has_price != choice.has_price
        {
            let record = |tip: &mut Tip| {
                tip.session.has_price = choice.has_price;
                tip.session.destination = Some(choice.destination.clone());
                let mut settings = tip.session.settings.clone();
                settings.model = choice.model.clone().or(settings.model);
                tip.change_settings(settings);
            };
            self.log.update(record).await?;
        }
        Ok(choice)
    }

    /// Asks where the conversation would go.
    pub(super) async fn ask_launcher(
        &self,
        session: &SessionRecord,
        picked: Option<&str>,
    ) -> Result<ModelChoice> {
        let lent = self.log.node.shells.of(self.log.id);
        let wish = ModelWish {
            model: picked,
            is_of_the_gateway: false,
            lent: lent.as_deref(),
        };
        self.known(session)?
            .spec
            .launcher
            .choose_model(session, wish)
            .await
            .map_err(Error::Unavailable)
    }
}

fn abandon_run(held: &AgentLock) {
    if let Some(agent) = &**held {
        agent.abandon_run();
    }
}
