//! Saved configs, and asking about a manifest without making a session. No route gives a secret out, or copies one.

use std::collections::BTreeMap;

use axum::extract::{Path, State};
use axum::http::{StatusCode, Uri};
use axum::routing::{delete, get, post};
use axum::{Extension, Json, Router};
use crossdex_session::{Caller, Error, Page, PageWish, Query, Result, Sessions, Time, names};
use crossdex_store::SavedConfig;
use serde::Deserialize;
use serde_json::{Map, Value, json};
use sha2::{Digest, Sha256};
use uuid::Uuid;

use super::requests::{Body, Hosted, Outcome, id_of, manifest_in, parse, query};
use super::transfers::ApiState;
use crate::host::Host;
use crate::workspace::manifest::{self, Manifest, Validation};

pub(super) fn watching() -> Router<ApiState> {
    Router::new()
        .route("/configs", get(list))
        .route("/configs/{id}/sessions", get(sessions))
}

/// A config's variables are no more for a watcher than a session's are.
pub(super) fn driving() -> Router<ApiState> {
    Router::new()
        .route("/configs", post(add))
        .route("/configs/{id}", get(show).merge(delete(remove)))
        .route("/configs/{id}/clone", post(clone))
        .route("/sessions/policy/validate", post(validate))
}

/// Its manifest as clients get it.
fn without_secrets(config: &SavedConfig) -> Map<String, Value> {
    let mut shown = manifest::without_logins(config.manifest.clone());
    if !config.secrets.is_empty() {
        shown.insert("secrets".to_owned(), credentials(config));
    }
    shown
}

fn credentials(config: &SavedConfig) -> Value {
    let slot = |name| json!({ "name": name, "source": "tenantSecret" });
    config.secrets.keys().map(slot).collect()
}

fn summary(config: &SavedConfig) -> Value {
    let mut canonical = Value::from(without_secrets(config));
    canonical.sort_all_objects();
    json!({
        "id": config.id,
        "name": config.name,
        "agentspec_schema_version": "agents.digitalocean.com/flat.v1",
        "content_hash": format!("{:x}", Sha256::digest(canonical.to_string())),
        "created_by": config.created_by,
        "created_at": config.created_at,
        "updated_at": config.created_at,
    })
}

fn whole(config: &SavedConfig) -> Value {
    let mut shown = summary(config);
    shown["manifest"] = without_secrets(config).into();
    shown["credentials"] = credentials(config);
    json!({ "config": shown })
}

/// The manifest that a session is made from.
pub(super) fn manifest_of(config: SavedConfig) -> Result<Manifest> {
    let mut members = config.manifest;
    members.insert("secrets".to_owned(), json!(config.secrets));
    Manifest::new(members)
}

async fn load(host: &Host, id: &str) -> Outcome<SavedConfig> {
    Ok(host.store().configs.load(id_of("config", id)?).await?)
}

async fn save(
    host: &Host,
    caller: Caller,
    name: &str,
    manifest: Map<String, Value>,
    secrets: BTreeMap<String, String>,
) -> Outcome<(StatusCode, Json<Value>)> {
    let config = SavedConfig {
        id: Uuid::new_v4(),
        name: name.trim().to_owned(),
        manifest,
        secrets,
        created_by: caller.name,
        created_at: Time::now(),
    };
    names::check(&config.name)?;
    let manifest = manifest_of(config.clone())?;
    manifest.policy.check()?;
    host.lifecycle.agent_for(&manifest)?;
    host.store().configs.add(&config).await?;
    let mut shown = whole(&config);
    shown["warnings"] = json!(manifest.warnings);
    Ok((StatusCode::CREATED, Json(shown)))
}

async fn add(
    State(host): Hosted,
    Extension(caller): Extension<Caller>,
    body: Body,
) -> Outcome<(StatusCode, Json<Value>)> {
    #[derive(Deserialize)]
    #[serde(deny_unknown_fields)]
    struct NewConfig {
        name: String,
        manifest_yaml: String,
        insights: Option<BTreeMap<String, bool>>,
    }
    let asked: NewConfig = parse(body)?;
    if asked
        .insights
        .is_some_and(|kinds| kinds.values().any(|is_on| *is_on))
    {
        return Err(Error::Invalid(
            "this host sends nothing to `insights`; leave it out".to_owned(),
        )
        .into());
    }
    let mut members = manifest::members_of(asked.manifest_yaml.as_bytes())?;
    let secrets = Manifest::new(members.clone())?.environment.secrets;
    members.retain(|key, _| key != "secrets" && key != "name");
    save(&host, caller, &asked.name, members, secrets).await
}

async fn clone(
    State(host): Hosted,
    Extension(caller): Extension<Caller>,
    Path(id): Path<String>,
    body: Body,
) -> Outcome<(StatusCode, Json<Value>)> {
    #[derive(Deserialize)]
    #[serde(deny_unknown_fields)]
    struct Clone {
        name: String,
        #[serde(default)]
        secrets: BTreeMap<String, String>,
        #[serde(default)]
        oauth_assignments: Map<String, Value>,
    }
    let asked: Clone = parse(body)?;
    let source = load(&host, &id).await?;
    let reason = if !asked.oauth_assignments.is_empty() {
        "this host has no `oauth_assignments`".to_owned()
    } else if !asked.secrets.keys().eq(source.secrets.keys()) {
        let names = Vec::from_iter(source.secrets.into_keys()).join(", ");
        format!("secrets are never copied, so `secrets` must give exactly these anew: [{names}]")
    } else if manifest::without_logins(source.manifest.clone()) != source.manifest {
        "a URL in that config holds a login, which is never copied; add a new config".to_owned()
    } else {
        return save(&host, caller, &asked.name, source.manifest, asked.secrets).await;
    };
    Err(Error::Invalid(reason).into())
}

async fn list(State(host): Hosted, uri: Uri) -> Outcome<Json<Value>> {
    #[derive(Deserialize)]
    struct Filter {
        #[serde(default)]
        search: String,
    }
    let Filter { search } = query(&uri)?;
    let page: PageWish = query(&uri)?;
    let mut all = host.store().configs.list(&page, search.trim()).await?;
    let next = page.cut(&mut all, |(number, _)| *number);
    let configs: Vec<_> = all.iter().map(|(_, config)| summary(config)).collect();
    Ok(Json(json!({ "configs": configs, "next_page_token": next })))
}

async fn show(State(host): Hosted, Path(id): Path<String>) -> Outcome<Json<Value>> {
    Ok(Json(whole(&load(&host, &id).await?)))
}

async fn sessions(State(host): Hosted, Path(id): Path<String>, uri: Uri) -> Outcome<Json<Page>> {
    let of_it = Query {
        config_id: Some(load(&host, &id).await?.id),
        ..query(&uri)?
    };
    Ok(Json(host.list(of_it).await?))
}

async fn remove(State(host): Hosted, Path(id): Path<String>) -> Outcome<StatusCode> {
    let id = load(&host, &id).await?.id;
    let of_it = Query {
        config_id: Some(id),
        page_size: Some(1),
        ..Query::default()
    };
    if let Some(session) = host.list(of_it).await?.sessions.first() {
        return Err(Error::Conflict(format!(
            "the session {} is from this config; delete that first",
            session.name
        ))
        .into());
    }
    host.store().configs.delete(id).await?;
    // So that no earlier copy of its secrets is left in the write-ahead log.
    let _ = host.store().give_space_back().await;
    Ok(StatusCode::NO_CONTENT)
}

async fn validate(State(host): Hosted, body: Body) -> Outcome<Json<Validation>> {
    let manifest = Manifest::from_yaml(&manifest_in(body)?)?;
    let known = host.lifecycle.agent_for(&manifest)?;
    Ok(Json(manifest.policy.validate(
        &known.spec.name,
        known.abilities().has_policies,
    )))
}
