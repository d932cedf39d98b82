//! `crossdex app-server`: Codex's app-server protocol on stdio, for SDKs and editors.

use std::io::{BufRead, Read, Write};
use std::process::ExitCode;
use std::sync::Arc;
use std::time::Duration;

use crate::client::AnyHost;
use anyhow::{Context, Result, bail};
use crossdex_facade::{Facade, serve_frames};
use crossdex_session::Lender;
use serde_json::{Map, Value};
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::mpsc;

use crate::cli::{AppServerArguments, HostArguments};
use crate::client::facade::raw_frames;
use crate::client::{connect, lend_variables};

const LONGEST_LINE: u64 = 64 << 20;
/// The requests that have a thread run commands.
const GIVES_WORK: [&str; 3] = ["turn/start", "review/start", "thread/shellCommand"];
const WAITING_FRAMES: usize = 256;
/// How long a request waits for a host that restarts.
const PATIENCE: Duration = Duration::from_secs(60);

/// What Codex would take from the process that its client started.
struct Surroundings<'s> {
    host: AnyHost,
    place: &'s HostArguments,
    config: Map<String, Value>,
}

/// Runs the command.
pub async fn app_server(arguments: AppServerArguments) -> Result<ExitCode> {
    let config = config_of(&arguments)?;
    let host = connect(&arguments.host).await?.with_patience(PATIENCE);
    let facade = Facade {
        sessions: Arc::new(host.clone()),
        raw_frames: raw_frames()?,
        pin: None,
    };
    let (requests, incoming) = mpsc::channel(WAITING_FRAMES);
    let (out, mut outgoing) = mpsc::channel::<String>(WAITING_FRAMES);
    let writing = tokio::task::spawn_blocking(move || {
        while outgoing
            .blocking_recv()
            .is_some_and(|frame| writeln!(std::io::stdout(), "{frame}").is_ok())
        {}
    });
    let surroundings = Surroundings {
        host,
        place: &arguments.host,
        config,
    };
    let mut lines = lines_of_stdin();
    let mut terminations = signal(SignalKind::terminate())?;
    let reading = async move {
        // Clients end their server with a signal, and its ephemeral threads must go all the same.
        while let Some(line) =
            tokio::select! { line = lines.recv() => line, _ = terminations.recv() => None }
        {
            requests.send(surroundings.complete(line?).await?).await?;
        }
        anyhow::Ok(())
    };
    let (read, ()) = tokio::join!(reading, serve_frames(facade, incoming, out));
    let _ = tokio::time::timeout(Duration::from_secs(1), writing).await;
    read.map(|()| ExitCode::SUCCESS)
}

fn lines_of_stdin() -> mpsc::Receiver<Result<String>> {
    let (lines, receiver) = mpsc::channel(1);
    let next_line = || {
        let mut line = String::new();
        let length = std::io::stdin()
            .lock()
            .take(LONGEST_LINE)
            .read_line(&mut line)
            .context("cannot read stdin")?;
        if length as u64 == LONGEST_LINE {
            bail!("a frame is over the limit of {} MiB", LONGEST_LINE >> 20);
        }
        Ok((length > 0).then_some(line))
    };
    std::thread::spawn(move || {
        let read = std::iter::from_fn(|| next_line().transpose());
        read.filter(|line| !line.as_ref().is_ok_and(|line| line.trim().is_empty()))
            .try_for_each(|line| lines.blocking_send(line).ok())
    });
    receiver
}

/// A value is TOML, or else text, as for Codex.
fn config_of(arguments: &AppServerArguments) -> Result<Map<String, Value>> {
    let mut config = Map::new();
    for setting in &arguments.config {
        let (key, value) = setting
            .split_once('=')
            .with_context(|| format!("--config {setting:.40} has no `=`"))?;
        let parsed = toml::from_str::<Value>(&format!("value = {value}"))
            .map(|mut table| table["value"].take());
        config.insert(
            key.trim().to_owned(),
            parsed.unwrap_or_else(|_| value.trim().into()),
        );
    }
    for (features, is_on) in [(&arguments.enable, true), (&arguments.disable, false)] {
        config.extend(
            features
                .iter()
                .map(|feature| (format!("features.{feature}"), is_on.into())),
        );
    }
    Ok(config)
}

impl Surroundings<'_> {
    /// A new thread gets the folder and the settings, and a thread that is given work gets the variables.
    async fn complete(&self, line: String) -> Result<String> {
        let mut frame: Value = serde_json::from_str(&line).unwrap_or_default();
        let thread = frame["params"]["threadId"]
            .as_str()
            .and_then(|id| id.parse().ok());
        // Each time, since a host that has restarted has forgotten them.
        if let Some(id) = thread
            && frame["method"]
                .as_str()
                .is_some_and(|method| GIVES_WORK.contains(&method))
        {
            // It may be a thread inside a session, and the request itself will say what is wrong.
            let _ = lend_variables(&self.host, self.place, id, Lender::Tui).await;
        }
        if frame["method"] != "thread/start"
            || !(frame["params"].is_object() || frame["params"].is_null())
        {
            return Ok(line);
        }
        let params = &mut frame["params"];
        if self.place.url().is_none() {
            params["cwd"] =
                serde_json::to_value(std::path::absolute(params["cwd"].as_str().unwrap_or("."))?)?;
        }
        let mut config = self.config.clone();
        config.extend(params["config"].as_object().cloned().unwrap_or_default());
        params["config"] = config.into();
        Ok(frame.to_string())
    }
}
