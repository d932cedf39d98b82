//! Fields that several forms have, each with the code that reads it: an agent on a model, a name, and limits.

use crossdex_session::{Limit, Limits, NewSession, Result, Reviewer, Session, Update, names};
use maud::{Markup, html};

use crate::form::Form;
use crate::state::{ShownHost, invalid};

/// Before the id of a model that goes through the gateway, whatever the agent.
const THROUGH_US: &str = "gateway:";
const OWN: &str = "own:";
/// The field of each limit: its name, its label and an example.
pub(crate) const COST: (&str, &str, &str) = ("cost", "Most it may cost", "$2.50, or none");
pub(crate) const TIME: (&str, &str, &str) = ("time", "Longest turn", "30m, or none");
pub(crate) const STEPS: (&str, &str, &str) = ("steps", "Most steps in a turn", "200, or none");

/// What can be picked just now.
pub(crate) struct Offer {
    agents: Vec<String>,
    gateway: Vec<String>,
    /// Those of the default agent that no other can use, such as a ChatGPT plan's.
    own: Vec<String>,
}

impl Offer {
    /// Asks the host for its agents and models.
    pub async fn of(host: &ShownHost) -> Result<Self> {
        let gateway: Vec<_> = host
            .whole
            .gateway_models()
            .await
            .into_iter()
            .map(|model| model.id)
            .collect();
        let described = host.sessions.agent(None).await?.models.into_iter();
        let own = described
            .filter(|model| !model.is_hidden && !gateway.contains(&model.id))
            .map(|model| model.id)
            .collect();
        Ok(Self {
            agents: host.whole.installed_agents(),
            gateway,
            own,
        })
    }

    /// `no_agent` are the words for leaving it unchosen, if it may be.
    pub fn fields(&self, number: u8, no_agent: Option<&str>) -> Markup {
        let group = |label: String, prefix: &str, models: &[String]| {
            html! {
                @if !models.is_empty() { optgroup label=(label) { @for id in models { option value={ (prefix) (id) } { (id) } } } }
            }
        };
        html! {
            div.columns {
                label {
                    "Agent"
                    select name={ "agent" (number) } {
                        @if let Some(words) = no_agent { option value="" { (words) } }
                        @for name in &self.agents { option { (name) } }
                    }
                }
                label {
                    "Model"
                    select name={ "model" (number) } {
                        option value="" { "As the agent has it" }
                        (group("For any agent".to_owned(), THROUGH_US, &self.gateway))
                        (group(format!("Only for {}", self.agents.first().map_or("", String::as_str)), OWN, &self.own))
                    }
                }
                label { "Or the agent's own model" input name={ "own" (number) } placeholder="Optional" spellcheck="false" autocapitalize="off"; }
            }
        }
    }

    /// Those that choose a reviewer.
    pub fn reviewer_fields(&self) -> Markup {
        html! {
            div.columns {
                label { "Reviewer" select name="reviewer" { option value="" { "None" } @for name in &self.agents { option { (name) } } } }
                label { "Its model" select name="reviewers-model" { option value="" { "As the agent has it" } @for id in &self.gateway { option { (id) } } } }
            }
        }
    }
}

/// A model with no agent is one for the job's own.
pub(crate) fn reviewer(form: &Form) -> Option<Reviewer> {
    let model = form.get("reviewers-model");
    let agent = form.get("reviewer").or(model.and(form.get("agent1")))?;
    Some(Reviewer {
        agent: agent.to_owned(),
        model: model.map(str::to_owned),
    })
}

/// A session with the agent and model that were picked, and nothing else.
pub(crate) fn entrant(form: &Form, number: u8) -> Result<NewSession> {
    let [agent, listed, typed] =
        ["agent", "model", "own"].map(|name| form.get(&format!("{name}{number}")));
    if listed.is_some() && typed.is_some() {
        return Err(invalid("Pick a model or type one, not both."));
    }
    let of_gateway = listed.and_then(|model| model.strip_prefix(THROUGH_US));
    let mut spec = NewSession {
        session_id: Some(form.id(number)),
        agent: agent.map(str::to_owned),
        on_gateway: of_gateway.is_some(),
        ..NewSession::default()
    };
    spec.settings.model = of_gateway
        .or(listed.and_then(|model| model.strip_prefix(OWN)))
        .or(typed)
        .map(str::to_owned);
    Ok(spec)
}

/// Typed words are a name if they can be one, and else a title.
pub(crate) fn name_or_title(words: Option<&str>) -> (Option<String>, Option<String>) {
    match words.map(str::to_owned) {
        Some(words) if names::check(&words).is_ok() => (Some(words), None),
        title => (None, title),
    }
}

/// Makes the session, with `words` as its name if they can be one, and else as its title.
pub(crate) async fn create(
    host: &ShownHost,
    spec: NewSession,
    words: Option<&str>,
) -> Result<Session> {
    let (name, title) = name_or_title(words);
    let session = host.sessions.create(NewSession { name, ..spec }).await?;
    if title.is_some() {
        host.sessions
            .update(
                session.session_id,
                Update {
                    title,
                    ..Update::default()
                },
            )
            .await?;
    }
    Ok(session)
}

pub(crate) fn name_field(value: &str) -> Markup {
    html! { label { "Name or title" input name="name" value=(value) maxlength="190" placeholder="Optional"; } }
}

/// `value` gives what the field with that name starts with.
pub(crate) fn limit_fields(value: impl Fn(&str) -> String) -> Markup {
    html! {
        div.columns {
            @for (name, label, example) in [COST, TIME, STEPS] { label { (label) input name=(name) value=(value(name)) placeholder=(example) autocapitalize="off"; } }
        }
    }
}

pub(crate) fn limits(form: &Form) -> Result<Limits> {
    let read = |name, parse: fn(&str) -> std::result::Result<Limit, &'static str>| {
        form.changed(name)
            .filter(|typed| !typed.is_empty())
            .map(parse)
            .transpose()
            .map_err(|advice| invalid(format!("For the limit on {name}, {advice}.")))
    };
    Ok(Limits {
        session_cost: read("cost", Limit::parse_dollars)?,
        turn_seconds: read("time", Limit::parse_time)?,
        turn_steps: read("steps", Limit::parse_count)?,
        ..Limits::default()
    })
}
