//! Where a session's conversation goes. It is settled once, and only its user changes it.

use std::ffi::OsString;

use crossdex_agent::ModelChoice;
use crossdex_gateway::{ANY_NAME, Gateway, Pin, Pricing, Route, Routing};
use crossdex_session::{Destination, SessionRecord, Variables, hint};
use sha2::{Digest, Sha256};

const STALE_HOST: &str = "`crossdex status` shows the providers that the host has";

/// The name by which the session's agent calls its model, and the route that it stands for.
pub async fn route_of(
    routing: &Routing,
    session: &SessionRecord,
) -> Result<(String, Route), String> {
    let name = session.settings.model.as_deref();
    let route = match (&session.destination, name) {
        (
            Some(Destination::Gateway {
                provider,
                url,
                model,
            }),
            _,
        ) => routing.pinned(&Pin {
            provider: provider.clone(),
            url: url.clone(),
            model: model.clone(),
        })?,
        (_, Some(name)) => route_by_name_alone(routing, name).await?,
        (_, None) => return default_route(routing).await,
    };
    let alias =
        name.filter(|name| routing.is_alias(name) && routing.route(name).pin() == route.pin());
    Ok((
        alias.map_or_else(|| routing.name_of(&route), str::to_owned),
        route,
    ))
}

/// For a session with no destination yet. The start of its model's name may be a provider that is gone.
async fn route_by_name_alone(routing: &Routing, name: &str) -> Result<Route, String> {
    let route = routing.find(name).await?;
    if route.id == name
        && name.contains('/')
        && !route.backend.has_listing()
        && !routing.knows_model(name)
    {
        return Err("no provider lists it".to_owned());
    }
    Ok(route)
}

/// The config's model, or else the first of the first provider.
async fn default_route(routing: &Routing) -> Result<(String, Route), String> {
    routing.freshen().await;
    let first = &routing.backends[0];
    if routing.default_model.is_none() && !first.models().iter().any(|model| model.is_offered) {
        return Err(no_models(routing));
    }
    let name = routing
        .models()
        .into_iter()
        .find(|model| model.is_offered)
        .map(|model| model.id)
        .unwrap_or_default();
    routing.checked_route(&name).map(|route| (name, route))
}

/// What the user is told when there is no model to choose by default.
pub(super) fn no_models(routing: &Routing) -> String {
    format!(
        "{} lists no chat models; check that it is up{}",
        routing.backends[0].provider().base_url,
        hint("or name one with --model")
    )
}

/// How an agent asks the gateway for its model.
#[derive(Clone, Copy, PartialEq)]
pub enum Asking {
    /// By the model's name, and with a ChatGPT login if it has one.
    AsCodex,
    /// It also asks for its maker's models by itself, for titles and the like.
    ByAnyName,
}

/// Settles the session's model, and tells the gateway, which sends the session's requests nowhere else.
pub async fn on_gateway(
    gateway: &Gateway,
    session: &SessionRecord,
    picked: Option<&str>,
    asking: Asking,
) -> Result<ModelChoice, String> {
    let routing = gateway.routing();
    let found = async {
        let (name, route) = match picked {
            Some(name) => routing
                .find(name)
                .await
                .map(|route| (routing.model(name).id, route))?,
            None => route_of(&routing, session).await?,
        };
        if asking != Asking::AsCodex {
            check_is_not_the_plan(&route)?;
        }
        route
            .backend
            .check_serves(&route.id)
            .await
            .map(|()| (name, route))
    };
    let (name, route) =
        found
            .await
            .map_err(|reason: String| match (picked, &session.settings.model) {
                (Some(name), _) => {
                    let all: Vec<_> = routing
                        .models()
                        .into_iter()
                        .filter(|model| model.is_offered)
                        .map(|model| model.id)
                        .collect();
                    let near = crossdex_session::did_you_mean(
                        name,
                        all.iter()
                            .map(String::as_str)
                            .filter(|other| *other != name),
                    );
                    let some = &all[..all.len().min(8)];
                    format!(
                        "{} has no model {name:.100}{near}: {reason}. It has {}. {STALE_HOST}",
                        session.agent,
                        some.join(", ")
                    )
                }
                (None, Some(name)) => gone(name, &reason),
                (None, None) => reason,
            })?;
    let pin = route.pin();
    let asked_as = if asking == Asking::AsCodex {
        &name
    } else {
        ANY_NAME
    };
    gateway.choose_for_session(
        session.session_id.to_string(),
        asked_as.to_owned(),
        pin.clone(),
    );
    let Pin {
        provider,
        url,
        model,
    } = pin;
    Ok(ModelChoice {
        model: Some(name),
        destination: Destination::Gateway {
            provider,
            url,
            model,
        },
        has_price: route.pricing() != Pricing::Unknown,
        window: route
            .backend
            .model(&route.id)
            .facts
            .context_window
            .map(|window| window.get()),
    })
}

/// Refuses a route to the ChatGPT plan.
pub fn check_is_not_the_plan(route: &Route) -> Result<(), String> {
    if route.backend.provider().is_plan() {
        Err("the ChatGPT plan is for Codex alone".to_owned())
    } else {
        Ok(())
    }
}

/// The words for a session whose model cannot be reached.
pub fn gone(model: &str, reason: &str) -> String {
    format!(
        "this session's model, {model:.100}, is not available, so nothing was sent: {reason}. \
         Send it again once the model is back, or choose another with /model. {STALE_HOST}"
    )
}

/// Settles the model of an agent that reaches its provider itself. `provider_vars` name the
/// variables that choose that provider, and `home_vars` those that say where it keeps its
/// conversations.
pub fn on_own_login(
    session: &SessionRecord,
    environment: &Variables,
    provider_vars: &[String],
    home_vars: &[String],
    picked: Option<&str>,
) -> Result<ModelChoice, String> {
    let mut hash = Sha256::new();
    for name in provider_vars {
        if let Some(value) = environment
            .get(&OsString::from(name))
            .filter(|value| !value.is_empty())
        {
            hash.update([name.as_bytes(), b"=", value.as_encoded_bytes(), b"\0"].concat());
        }
    }
    let server = format!("{:.16x}", hash.finalize());
    let value_of =
        |name: &String| Some(environment.get(&OsString::from(name))?.to_str()?.to_owned());
    let homes = match &session.destination {
        Some(Destination::OwnLogin {
            server: Some(earlier),
            ..
        }) if *earlier != server && picked.is_none() && session.last_run_at.is_some() => {
            return Err(format!(
                "this session began with other values of {}, so nothing was sent. Use a shell that has those, \
                 or choose a model with /model to move the session to the server that this shell names",
                provider_vars.join(", ")
            ));
        }
        Some(Destination::OwnLogin {
            homes,
            server: Some(_),
        }) => homes.clone(),
        _ => home_vars
            .iter()
            .map(|name| (name.clone(), value_of(name)))
            .collect(),
    };
    Ok(ModelChoice {
        model: None,
        destination: Destination::OwnLogin {
            homes,
            server: Some(server),
        },
        has_price: false,
        window: None,
    })
}
