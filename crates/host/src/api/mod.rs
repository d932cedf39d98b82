//! The host's REST routes, in the shapes of DigitalOcean's session API, with additions of our own.

mod files;
mod stream;
mod transfers;

use std::sync::Arc;
use std::time::Duration;

use axum::body::Bytes;
use axum::extract::rejection::BytesRejection;
use axum::extract::{DefaultBodyLimit, FromRef, Path, Request, State};
use axum::http::header::{CONTENT_LENGTH, CONTENT_TYPE};
use axum::http::{HeaderMap, StatusCode, Uri};
use axum::middleware::{Next, from_fn};
use axum::response::Response;
use axum::routing::{any, get, patch, post, put};
use axum::{Extension, Json, Router};
use crossdex_server::{Refusal, Routes};
use crossdex_session::{
    Agent, Caller, Cancelled, Error, Frame, Input, PREFIXES, Page, Session, SessionId, Sessions, Snapshot, Status,
};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tower_http::timeout::RequestBodyTimeoutLayer;

use self::transfers::Transfers;
use crate::host::Host;
use crate::workspace::manifest::{self, Manifest};

/// Room for a frame of the largest size, in base64.
const LARGEST_BODY: usize = 96 << 20;
const LONGEST_SILENCE: Duration = Duration::from_secs(120);

type Reply<T> = Result<T, Refusal>;
type Body = Result<Bytes, BytesRejection>;
type Hosted = State<Arc<Host>>;

/// How clients reach this host, for the URLs that it hands out.
#[derive(Clone)]
pub enum Address {
    /// The scheme, with the host that the request names.
    Scheme(&'static str),
    Public(String),
}

impl Address {
    fn base(&self, host: &str) -> String {
        match self {
            Self::Scheme(scheme) => format!("{scheme}://{host}"),
            Self::Public(url) => url.trim_end_matches('/').to_owned(),
        }
    }
}

#[derive(Clone)]
struct Api {
    host: Arc<Host>,
    transfers: Arc<Transfers>,
    address: Address,
}

impl FromRef<Api> for Arc<Host> {
    fn from_ref(api: &Api) -> Self {
        api.host.clone()
    }
}

pub fn routes(host: Arc<Host>, address: Address) -> Routes {
    let description = async || Json(serde_saphyr::from_str::<Value>(include_str!("openapi.yaml")).unwrap_or_default());
    let open = Router::new()
        .route("/openapi.json", get(description))
        .route("/tickets/{ticket}", get(transfers::fetch))
        .route("/tickets/{ticket}/{part}", put(transfers::put_part));
    let api = Api { host, transfers: Arc::default(), address };
    let under_both = |routes: Router<Api>| {
        let routes = routes.layer(RequestBodyTimeoutLayer::new(LONGEST_SILENCE));
        PREFIXES.iter().fold(Router::new(), |all, prefix| all.nest(prefix, routes.clone())).with_state(api.clone())
    };
    Routes {
        watching: under_both(watching()),
        driving: under_both(driving()),
        open: under_both(open).route("/openapi.json", get(description)),
    }
}

fn watching() -> Router<Api> {
    Router::new()
        .route("/host", get(about))
        .route("/agent", get(agent))
        .route("/sessions", get(list))
        .route("/sessions/{id}", get(show))
        .route("/sessions/{id}/events", get(stream::events))
        .route("/sessions/{id}/stream", get(stream::events))
        .route("/sessions/{id}/snapshot", get(snapshot))
        .route("/{*other}", any(async || not_offered("this route")))
}

fn driving() -> Router<Api> {
    Router::new()
        .route("/sessions", post(create))
        .route("/sessions/{id}", patch(update).delete(destroy))
        .route("/sessions/{id}/input", post(input))
        .route("/sessions/{id}/cancel", post(cancel))
        .route("/sessions/{id}/request", post(relay))
        .route("/sessions/{id}/hitl/{approval}", post(answer))
        .route("/sessions/{id}/pause", post(pause))
        .route("/sessions/{id}/resume", post(resume))
        .route("/sessions/{id}/start", post(start))
        .route("/sessions/{id}/roll-back", post(roll_back))
        .route("/sessions/{id}/variables", post(lend_variables))
        .route("/sessions/{id}/sandbox/exec", post(files::exec))
        .route("/sessions/{id}/workspace/transfers", post(transfers::create))
        .route("/sessions/{id}/workspace/transfers/{transfer}/part-upload-urls", post(transfers::part_urls))
        .route("/sessions/{id}/workspace/transfers/{transfer}/commit", post(transfers::commit))
        .route("/sessions/{id}/workspace/transfers/{transfer}/cancel", post(transfers::cancel))
        .layer(DefaultBodyLimit::max(LARGEST_BODY))
        .layer(from_fn(refuse_what_is_announced_too_large))
        // These have a limit of their own, or no body.
        .route("/sessions/{id}/workspace/upload", post(files::upload))
        .route("/sessions/{id}/workspace/download", get(files::download))
        .route("/sessions/{id}/workspace/transfers/{transfer}", get(transfers::show))
}

async fn refuse_what_is_announced_too_large(request: Request, next: Next) -> Reply<Response> {
    let announced = request.headers().get(CONTENT_LENGTH).and_then(|length| length.to_str().ok()?.parse().ok());
    if announced > Some(LARGEST_BODY) { Err(too_large()) } else { Ok(next.run(request).await) }
}

fn not_offered(what: &str) -> Refusal {
    Refusal(StatusCode::NOT_IMPLEMENTED, format!("crossdex does not offer {what}; /openapi.json lists what it does"))
}

fn session_id(text: &str) -> Reply<SessionId> {
    Ok(text
        .parse()
        .map_err(|_| Error::NotFound(format!("there is no session {text:.80}; the path takes an id, not a name")))?)
}

/// No body is an empty object.
fn parse<T: DeserializeOwned>(body: Body) -> Reply<T> {
    let bytes = body.map_err(unreadable_body)?;
    let json = if bytes.trim_ascii().is_empty() { b"{}" } else { &*bytes };
    Ok(serde_json::from_slice(json)
        .map_err(|error| Error::Invalid(format!("the body is not the JSON that this route takes: {error}")))?)
}

fn query<T: DeserializeOwned>(uri: &Uri) -> Reply<T> {
    Ok(axum::extract::Query::try_from_uri(uri).map_err(|error| Error::Invalid(error.body_text()))?.0)
}

fn wrapped(session: &Session) -> Json<Value> {
    Json(json!({ "session": session }))
}

async fn list(State(host): Hosted, uri: Uri) -> Reply<Json<Page>> {
    Ok(Json(host.list(query(&uri)?).await?))
}

async fn about(State(host): Hosted) -> Json<Value> {
    let agents: Vec<_> = host.agent_names().collect();
    Json(
        json!({ "product": "crossdex", "version": env!("CARGO_PKG_VERSION"), "agents": agents, "borrows_variables": host.borrows_variables }),
    )
}

async fn agent(State(host): Hosted, Extension(caller): Extension<Caller>, uri: Uri) -> Reply<Json<Agent>> {
    #[derive(Deserialize)]
    struct Of {
        session_id: Option<SessionId>,
    }
    Ok(Json(caller.view_of(host).agent(query::<Of>(&uri)?.session_id).await?))
}

async fn create(State(host): Hosted, headers: HeaderMap, body: Body) -> Reply<Json<Value>> {
    let kind = headers.get(CONTENT_TYPE).and_then(|kind| kind.to_str().ok()).unwrap_or("application/json");
    let body = body.map_err(unreadable_body)?;
    if body.len() > manifest::LARGEST {
        return Err(Refusal(StatusCode::PAYLOAD_TOO_LARGE, "a manifest may be at most 1 MiB".to_owned()));
    }
    let manifest = match kind.split(';').next().unwrap_or_default().trim().to_lowercase().as_str() {
        "application/x-yaml" | "application/yaml" | "text/yaml" | "text/x-yaml" => Manifest::from_yaml(&body)?,
        "application/json" => match parse::<Value>(Ok(body.clone()))? {
            json if json.get("config_id").is_some() => return Err(not_offered("saved configs")),
            json if json.get("agent_kind").is_some() => Manifest::from_legacy(&json)?,
            _ => return Ok(wrapped(&host.create(parse(Ok(body))?).await?)),
        },
        _ => {
            return Err(Refusal(
                StatusCode::UNSUPPORTED_MEDIA_TYPE,
                "send application/x-yaml or application/json".to_owned(),
            ));
        }
    };
    // Apart from the request, so that a client that leaves does not leave half a workspace.
    let created = tokio::spawn(async move { host.lifecycle.create_from(manifest).await });
    let session = created.await.map_err(std::io::Error::other)??;
    let mut reply = wrapped(&session);
    reply["session"]["warnings"] = json!(session.warnings);
    Ok(reply)
}

async fn show(State(host): Hosted, Path(id): Path<String>) -> Reply<Json<Value>> {
    Ok(wrapped(&host.get(session_id(&id)?).await?))
}

async fn update(State(host): Hosted, Path(id): Path<String>, body: Body) -> Reply<Json<Value>> {
    let body = body.map_err(unreadable_body)?;
    let json: Value = parse(Ok(body.clone()))?;
    if let Some(key) = ["resume_on_topoff", "manifest_yaml"].into_iter().find(|key| json.get(key).is_some()) {
        return Err(not_offered(key));
    }
    Ok(wrapped(&host.update(session_id(&id)?, parse(Ok(body))?).await?))
}

async fn destroy(State(host): Hosted, Path(id): Path<String>) -> Reply<StatusCode> {
    host.destroy(session_id(&id)?).await?;
    Ok(StatusCode::NO_CONTENT)
}

async fn snapshot(State(host): Hosted, Path(id): Path<String>) -> Reply<Json<Snapshot>> {
    Ok(Json(host.snapshot(session_id(&id)?).await?))
}

async fn input(
    State(host): Hosted,
    Path(id): Path<String>,
    Extension(caller): Extension<Caller>,
    headers: HeaderMap,
    body: Body,
) -> Reply<Json<Value>> {
    let key = headers
        .get("idempotency-key")
        .map(|key| String::from_utf8_lossy(key.as_bytes()).into_owned())
        .filter(|key| !key.is_empty());
    Ok(Json(json!({ "run_id": caller.view_of(host).input(session_id(&id)?, Input { key, ..parse(body)? }).await? })))
}

async fn cancel(State(host): Hosted, Path(id): Path<String>, body: Body) -> Reply<Json<Cancelled>> {
    #[derive(Deserialize)]
    struct Cancel {
        run_id: Option<String>,
        #[serde(default)]
        keep_commands: bool,
    }
    let (id, Cancel { run_id, keep_commands }) = (session_id(&id)?, parse(body)?);
    Ok(Json(if keep_commands { host.interrupt(id, run_id).await? } else { host.cancel(id, run_id).await? }))
}

async fn lend_variables(State(host): Hosted, Path(id): Path<String>, body: Body) -> Reply<StatusCode> {
    if !host.borrows_variables {
        return Err(Error::Conflict("only the background host takes variables from its clients".to_owned()).into());
    }
    host.node.shells.lend(host.get(session_id(&id)?).await?.session_id, parse(body)?);
    Ok(StatusCode::NO_CONTENT)
}

async fn relay(State(host): Hosted, Path(id): Path<String>, body: Body) -> Reply<Json<Value>> {
    #[derive(Deserialize)]
    struct Relay {
        source_raw: Frame,
    }
    let reply = host.relay(session_id(&id)?, parse::<Relay>(body)?.source_raw).await?;
    Ok(Json(reply.map_or_else(|| json!({}), |frame| json!({ "source_raw": frame }))))
}

async fn answer(
    State(host): Hosted,
    Path((id, approval)): Path<(String, String)>,
    Extension(caller): Extension<Caller>,
    body: Body,
) -> Reply<StatusCode> {
    caller.view_of(host).answer(session_id(&id)?, approval, parse(body)?).await?;
    Ok(StatusCode::NO_CONTENT)
}

async fn pause(State(host): Hosted, Path(id): Path<String>) -> Reply<StatusCode> {
    host.pause(session_id(&id)?).await?;
    Ok(StatusCode::NO_CONTENT)
}

async fn resume(State(host): Hosted, Path(id): Path<String>) -> Reply<StatusCode> {
    if host.get(session_id(&id)?).await?.status != Status::Paused {
        return Err(Error::Conflict("the session is not paused".to_owned()).into());
    }
    start(State(host), Path(id)).await
}

async fn start(State(host): Hosted, Path(id): Path<String>) -> Reply<StatusCode> {
    host.resume(session_id(&id)?).await?;
    Ok(StatusCode::NO_CONTENT)
}

async fn roll_back(State(host): Hosted, Path(id): Path<String>, body: Body) -> Reply<StatusCode> {
    #[derive(Deserialize)]
    struct RollBack {
        before_run_id: String,
    }
    host.roll_back(session_id(&id)?, parse::<RollBack>(body)?.before_run_id).await?;
    Ok(StatusCode::NO_CONTENT)
}

fn too_large() -> Refusal {
    Refusal(StatusCode::PAYLOAD_TOO_LARGE, format!("a request may be at most {} MiB", LARGEST_BODY >> 20))
}

fn unreadable_body(rejection: BytesRejection) -> Refusal {
    match rejection.status() {
        StatusCode::PAYLOAD_TOO_LARGE => too_large(),
        status => Refusal(status, rejection.body_text()),
    }
}
