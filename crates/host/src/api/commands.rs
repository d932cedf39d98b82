//! Each command's route: how a request becomes a [`Command`], and a [`Reply`] an answer.

use axum::extract::{Path, State};
use axum::http::{HeaderMap, StatusCode, Uri};
use axum::middleware::map_response;
use axum::response::{IntoResponse, Response};
use axum::routing::{MethodFilter, MethodRouter, on};
use axum::{Extension, Json, Router};
use crossdex_session::{
    Caller, Checkpoint, CheckpointCommand, Command, Frame, Input, QueueCommand, Removal, Reply,
    Session,
};
use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};

use super::requests::{
    Body, Hosted, Outcome, aside, not_offered, parse, query, session_id, unreadable_body,
};
use super::transfers::ApiState;

pub(super) fn routes() -> Router<ApiState> {
    let post = |read| route(MethodFilter::POST, read);
    Router::new()
        .route("/sessions/{id}", route(MethodFilter::PATCH, update))
        .route(
            "/sessions/{id}",
            route(MethodFilter::DELETE, delete).route_layer(map_response(without_content)),
        )
        .route(
            "/sessions/{id}/remove",
            post(|asked| Ok(Command::Delete(parse(asked.body)?))),
        )
        .route("/sessions/{id}/pause", post(|_| Ok(Command::Pause)))
        .route("/sessions/{id}/start", post(|_| Ok(Command::Start)))
        .route("/sessions/{id}/input", post(input))
        .route("/sessions/{id}/cancel", post(cancel))
        .route("/sessions/{id}/roll-back", post(roll_back))
        .route("/sessions/{id}/hitl/{approval}", post(answer))
        .route("/sessions/{id}/request", post(relay))
        .route("/sessions/{id}/diff", route(MethodFilter::GET, diff))
        .route(
            "/sessions/{id}/undo",
            post(|asked| Ok(Command::Undo(parse(asked.body)?))),
        )
        .route(
            "/sessions/{id}/push",
            post(|asked| Ok(Command::Push(parse(asked.body)?))),
        )
        .route(
            "/sessions/{id}/merge",
            post(|asked| Ok(Command::Merge(parse(asked.body)?))),
        )
        .route("/sessions/{id}/check", post(check))
        .route("/sessions/{id}/look", post(|_| Ok(Command::Look)))
        .route(
            "/sessions/{id}/goal",
            post(|asked| Ok(Command::Goal(parse(asked.body)?))),
        )
        .route("/sessions/{id}/queue", post(queue))
        .merge(checkpoint_routes())
}

fn checkpoint_routes() -> Router<ApiState> {
    use CheckpointCommand::*;
    let all = route(MethodFilter::GET, |asked| {
        Ok(Command::Checkpoint(List(query(&asked.uri)?)))
    })
    .merge(route(MethodFilter::POST, |asked| {
        Ok(Command::Checkpoint(Make(parse(asked.body)?)))
    }));
    let one = route(MethodFilter::GET, |asked| {
        Ok(Command::Checkpoint(Show(asked.path.part)))
    })
    .merge(route(MethodFilter::DELETE, |asked| {
        Ok(Command::Checkpoint(Delete(asked.path.part)))
    }));
    let back = route(MethodFilter::POST, |asked| {
        Ok(Command::Checkpoint(RollBack(asked.path.part)))
    });
    Router::new()
        .route("/sessions/{id}/checkpoints", all)
        .route("/sessions/{id}/checkpoints/{checkpoint}", one)
        .route("/sessions/{id}/checkpoints/{checkpoint}/rollback", back)
}

/// The parts of a request that a command is read from.
struct Asked {
    path: PathParts,
    uri: Uri,
    headers: HeaderMap,
    body: Body,
}

#[derive(Deserialize)]
struct PathParts {
    id: String,
    /// The id of an approval or a checkpoint, if the route has one.
    #[serde(default, rename = "approval", alias = "checkpoint")]
    part: String,
}

/// A route that reads a command, and has it carried out. A body or a reply may be of many megabytes.
fn route(method: MethodFilter, read: fn(Asked) -> Outcome<Command>) -> MethodRouter<ApiState> {
    let handle = move |State(host): Hosted,
                       Extension(caller): Extension<Caller>,
                       Path(path): Path<PathParts>,
                       uri,
                       headers,
                       body| async move {
        let id = session_id(&path.id)?;
        let command = aside(move || {
            read(Asked {
                path,
                uri,
                headers,
                body,
            })
        })
        .await??;
        let reply = caller.view_of(host).command(id, command).await?;
        aside(move || respond(reply)).await
    };
    on(method, handle)
}

/// A reply that DigitalOcean's API puts under a name.
#[derive(Serialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Named {
    Session(Box<Session>),
    RunId(String),
    SourceRaw(Frame),
    Checkpoint(Checkpoint),
}

fn respond(reply: Reply) -> Response {
    match reply {
        Reply::Done(()) => StatusCode::NO_CONTENT.into_response(),
        Reply::Session(session) => Json(Named::Session(session)).into_response(),
        Reply::Run(run) => Json(Named::RunId(run)).into_response(),
        Reply::Cancelled(cancelled) => Json(cancelled).into_response(),
        Reply::Relayed(Some(frame)) => Json(Named::SourceRaw(frame)).into_response(),
        Reply::Relayed(None) => Json(serde_json::Map::new()).into_response(),
        Reply::Diff(diff) => Json(diff).into_response(),
        Reply::Merged(merged) => Json(merged).into_response(),
        Reply::Check(check) => Json(check).into_response(),
        Reply::Undone(undone) => Json(undone).into_response(),
        Reply::Pushed(pushed) => Json(pushed).into_response(),
        Reply::Checkpoint(checkpoint) => Json(Named::Checkpoint(checkpoint)).into_response(),
        Reply::Checkpoints(page) => Json(page).into_response(),
        Reply::CheckpointDeleted(deleted) => Json(deleted).into_response(),
        Reply::Queued(queued) => Json(queued).into_response(),
        Reply::Removed(removed) => Json(removed).into_response(),
    }
}

/// DigitalOcean's API answers a deletion so.
async fn without_content(response: Response) -> Response {
    if response.status().is_success() {
        StatusCode::NO_CONTENT.into_response()
    } else {
        response
    }
}

fn diff(asked: Asked) -> Outcome<Command> {
    Ok(Command::Diff(query(&asked.uri)?))
}

fn update(asked: Asked) -> Outcome<Command> {
    #[derive(Deserialize)]
    struct OfDigitalOcean {
        resume_on_topoff: Option<IgnoredAny>,
        manifest_yaml: Option<IgnoredAny>,
    }
    let body = asked.body.map_err(unreadable_body)?;
    let theirs: OfDigitalOcean = parse(Ok(body.clone()))?;
    if theirs.resume_on_topoff.is_some() {
        return Err(not_offered("resume_on_topoff"));
    }
    if theirs.manifest_yaml.is_some() {
        return Err(not_offered("manifest_yaml"));
    }
    Ok(Command::Update(parse(Ok(body))?))
}

fn delete(asked: Asked) -> Outcome<Command> {
    #[derive(Deserialize)]
    struct Delete {
        #[serde(default)]
        force: bool,
    }
    let Delete { force } = query(&asked.uri)?;
    Ok(Command::Delete(Removal {
        force,
        dry_run: false,
    }))
}

fn key_in(headers: &HeaderMap) -> Option<String> {
    let key = headers.get("idempotency-key").filter(|key| !key.is_empty());
    key.map(|key| String::from_utf8_lossy(key.as_bytes()).into_owned())
}

fn queue(asked: Asked) -> Outcome<Command> {
    let mut command: Box<QueueCommand> = parse(asked.body)?;
    if let QueueCommand::Add { input } = &mut *command {
        input.key = key_in(&asked.headers).or(input.key.take());
    }
    Ok(Command::Queue(command))
}

fn input(asked: Asked) -> Outcome<Command> {
    let mut input: Input = parse(asked.body)?;
    input.key = key_in(&asked.headers);
    Ok(Command::Input(input))
}

fn cancel(asked: Asked) -> Outcome<Command> {
    #[derive(Deserialize)]
    struct Cancel {
        run_id: Option<String>,
        #[serde(default)]
        keep_commands: bool,
    }
    let Cancel {
        run_id: run,
        keep_commands,
    } = parse(asked.body)?;
    Ok(if keep_commands {
        Command::Interrupt { run }
    } else {
        Command::Cancel { run }
    })
}

fn roll_back(asked: Asked) -> Outcome<Command> {
    #[derive(Deserialize)]
    struct RollBack {
        before_run_id: String,
    }
    let before_run = parse::<RollBack>(asked.body)?.before_run_id;
    Ok(Command::RollBack { before_run })
}

fn answer(asked: Asked) -> Outcome<Command> {
    Ok(Command::Answer {
        approval: asked.path.part,
        answer: parse(asked.body)?,
    })
}

fn relay(asked: Asked) -> Outcome<Command> {
    #[derive(Deserialize)]
    struct Relay {
        source_raw: Frame,
    }
    Ok(Command::Relay(parse::<Relay>(asked.body)?.source_raw))
}

fn check(asked: Asked) -> Outcome<Command> {
    #[derive(Deserialize)]
    struct Check {
        command: Option<String>,
    }
    let Check { command } = parse(asked.body)?;
    Ok(Command::Check { command })
}
