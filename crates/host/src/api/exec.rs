//! Running a command in a workspace: with its output at the end, or as server-sent events.

use std::convert::Infallible;
use std::path::PathBuf;
use std::time::Duration;

use axum::Json;
use axum::extract::{Path, State};
use axum::http::header::ACCEPT;
use axum::http::{HeaderMap, Uri};
use axum::response::sse::{Event, KeepAlive, Sse};
use axum::response::{IntoResponse, Response};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use crossdex_session::{Environment, Error, SessionRecord, Sessions};
use futures_util::stream;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::sync::mpsc;
use uuid::Uuid;

use super::files::in_workspace;
use super::requests::{Body, Outcome, id_of, parse, query, session_id};
use super::transfers::ApiState;
use crate::host::Host;
use crate::workspace::exec::Exec;

const WAITING_PIECES: usize = 16;
const LARGEST_INPUT: usize = 1 << 20;
/// The start of a line waits this long for its end, so that a secret in it is seen whole.
const TIME_TO_END_A_LINE: Duration = Duration::from_millis(30);
const LONGEST_LINE: usize = 1 << 20;

fn event(kind: &str, mut members: Value) -> Event {
    members["type"] = kind.into();
    Event::default().event(kind).data(members.to_string())
}

pub(super) async fn exec(
    State(api): State<ApiState>,
    Path(id): Path<String>,
    uri: Uri,
    headers: HeaderMap,
    body: Body,
) -> Outcome<Response> {
    #[derive(Deserialize)]
    struct Options {
        stream: Option<String>,
    }
    let id = session_id(&id)?;
    let mut exec: Exec = parse(body)?;
    exec.check()?;
    let workdir = exec.workdir.clone().unwrap_or_default();
    let folder = in_workspace(&api.host, id, move |workspace| workspace.resolve(&workdir)).await?;
    let session = api.host.get(id).await?.record;
    session.check_lifetime()?;
    let accepted = headers.get(ACCEPT).and_then(|kinds| kinds.to_str().ok());
    let is_streamed = matches!(
        query::<Options>(&uri)?.stream.as_deref(),
        Some("1" | "true")
    ) || accepted.is_some_and(|kinds| kinds.contains("text/event-stream"));
    if !is_streamed {
        if exec.keep_stdin_open {
            return Err(Error::Invalid("`keep_stdin_open` needs stream=1".to_owned()).into());
        }
        return Ok(Json(api.host.executor.exec(exec, &session, &folder).await?).into_response());
    }
    let (events, mut sent) = mpsc::channel(WAITING_PIECES);
    let mut stdin = None;
    if exec.keep_stdin_open {
        let exec_id = Uuid::new_v4();
        let (open, pieces) = api.stdins.open((id, exec_id));
        stdin = Some(open);
        exec.stdin = Some(pieces);
        let _ = events.try_send(event("started", json!({ "exec_id": exec_id })));
    }
    let environment = api.host.node.environment_of(id).await?;
    tokio::spawn(async move {
        let _stdin = stdin;
        // A client that leaves takes its command along.
        tokio::select! {
            () = run(&api.host, exec, &session, folder, &environment, &events) => {}
            () = events.closed() => {}
        }
    });
    let events = stream::poll_fn(move |task| {
        sent.poll_recv(task)
            .map(|event| event.map(Ok::<_, Infallible>))
    });
    Ok((
        [("x-accel-buffering", "no")],
        Sse::new(events).keep_alive(KeepAlive::default()),
    )
        .into_response())
}

async fn run(
    host: &Host,
    mut exec: Exec,
    session: &SessionRecord,
    folder: PathBuf,
    environment: &Environment,
    events: &mpsc::Sender<Event>,
) {
    let (stdout, of_stdout) = mpsc::channel(WAITING_PIECES);
    let (stderr, of_stderr) = mpsc::channel(WAITING_PIECES);
    exec.stdout = Some(stdout);
    exec.stderr = Some(stderr.clone());
    let running = async move {
        let ran = host.executor.exec(exec, session, &folder).await?;
        let _ = stderr.send(ran.stderr.into_bytes()).await;
        Ok::<_, Error>(ran.exit_code)
    };
    let (ran, (), ()) = tokio::join!(
        running,
        pass_on("stdout", of_stdout, environment, events),
        pass_on("stderr", of_stderr, environment, events)
    );
    let last = match ran {
        Ok(code) => event("exit", json!({ "exit_code": code })),
        Err(error) => event("error", json!({ "message": error.to_string() })),
    };
    let _ = events.send(last).await;
}

/// Sends one output as events, without its secrets.
async fn pass_on(
    kind: &str,
    mut pieces: mpsc::Receiver<Vec<u8>>,
    environment: &Environment,
    events: &mpsc::Sender<Event>,
) {
    let mut waiting = Vec::new();
    loop {
        let piece = match waiting.is_empty() {
            true => Ok(pieces.recv().await),
            false => tokio::time::timeout(TIME_TO_END_A_LINE, pieces.recv()).await,
        };
        let ready = match piece {
            Ok(None) if waiting.is_empty() => return,
            Ok(Some(piece)) if waiting.len() < LONGEST_LINE => {
                let whole_lines = piece
                    .iter()
                    .rposition(|byte| *byte == b'\n')
                    .map(|end| waiting.len() + end + 1);
                waiting.extend(piece);
                whole_lines.unwrap_or(0)
            }
            other => {
                waiting.extend(other.into_iter().flatten().flatten());
                waiting.len()
            }
        };
        let mut bytes = Vec::new();
        for chunk in waiting[..ready].utf8_chunks() {
            bytes.extend(
                environment
                    .without_secrets(chunk.valid().to_owned())
                    .into_bytes(),
            );
            bytes.extend(chunk.invalid());
        }
        waiting.drain(..ready);
        if !bytes.is_empty() {
            let members = json!({ "text": String::from_utf8_lossy(&bytes), "data": BASE64_STANDARD.encode(&bytes) });
            let _ = events.send(event(kind, members)).await;
        }
    }
}

pub(super) async fn stdin(
    State(api): State<ApiState>,
    Path((id, exec)): Path<(String, String)>,
    body: Body,
) -> Outcome<Json<Value>> {
    #[derive(Deserialize)]
    #[serde(deny_unknown_fields)]
    struct Piece {
        offset: u64,
        #[serde(default)]
        data: String,
        #[serde(default)]
        eof: bool,
    }
    let key = (session_id(&id)?, id_of("command", &exec)?);
    let Piece { offset, data, eof } = parse(body)?;
    let data = BASE64_STANDARD
        .decode(data)
        .ok()
        .filter(|data| data.len() <= LARGEST_INPUT);
    let data =
        data.ok_or_else(|| Error::Invalid("`data` must be base64, of at most 1 MiB".to_owned()))?;
    Ok(Json(
        json!({ "offset": api.stdins.write(key, offset, &data, eof).await? }),
    ))
}
