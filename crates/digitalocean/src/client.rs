//! The client for DigitalOcean's session routes.

use async_trait::async_trait;
use crossdex_remote::{Link, Repeat};
use crossdex_session::rpc::{self, Message};
use crossdex_session::{
    Abilities, Agent, Cancelled, Command, Destination, Entrant, EventStream, Excerpt, Frame,
    Import, Input, NewJob, NewSession, Page, Query, Read, Removed, Reply, Result, Session,
    SessionId, Sessions, Settings, Snapshot, Status,
};
use reqwest::{Method, RequestBuilder};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::history::Memory;
use crate::manifest::{Manifest, lacks};

/// The one kind of agent whose own frames the service passes on.
const KIND_WITH_FRAMES: &str = "AGENT_KIND_CODEX_CLI";

/// DigitalOcean's hosted sessions, or any host that has only its routes.
#[derive(Clone)]
pub struct DigitalOcean {
    pub link: Link,
    memory: Memory,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Listing {
    sessions: Option<Vec<Value>>,
    next_page_token: Option<String>,
}

/// The body of any request that is not a session, an input or an answer.
#[derive(Default, Serialize)]
struct Members {
    #[serde(skip_serializing_if = "Option::is_none")]
    run_id: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    source_raw: Option<Frame>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct CancelOutcome {
    outcome: String,
    run_id: Option<String>,
}

impl DigitalOcean {
    /// A client on this link. It makes no request yet.
    pub fn new(link: Link) -> Self {
        Self {
            link,
            memory: Memory::default(),
        }
    }

    fn post(&self, id: SessionId, path: &[&str], body: &impl Serialize) -> RequestBuilder {
        self.link.on_session(Method::POST, id, path).json(body)
    }

    async fn done(&self, request: RequestBuilder, repeat: Repeat) -> Result<Reply> {
        self.link.send(request, repeat).await?;
        Ok(Reply::Done(()))
    }

    async fn stop_run(&self, id: SessionId, run: Option<String>) -> Result<Cancelled> {
        let body = Members {
            run_id: run.filter(|run| !run.is_empty()),
            ..Members::default()
        };
        let repeat = if body.run_id.is_some() {
            Repeat::Freely
        } else {
            Repeat::Never
        };
        let answer: CancelOutcome = self
            .link
            .fetch(self.post(id, &["cancel"], &body), repeat, "")
            .await?;
        match answer.outcome.as_str() {
            "acked" => Ok(Cancelled::Acked {
                run_id: answer.run_id.unwrap_or_default(),
            }),
            "no_turn" => Ok(Cancelled::NoTurn),
            _ => lacks("interrupt this agent"),
        }
    }

    async fn send_input(&self, id: SessionId, mut input: Input) -> Result<String> {
        if input.check.is_some() {
            return lacks("run a check");
        }
        // The service takes no idempotency key.
        let key = input.key.take();
        if let Some(run) = key.as_ref().and_then(|key| self.memory.run_of(key)) {
            return Ok(run);
        }
        input.by = None;
        fit_frame(&mut input, self.get(id).await?.abilities)?;
        let request = self.post(id, &["input"], &input);
        let run: Option<String> = self.link.fetch(request, Repeat::Never, "/run_id").await?;
        let run = run
            .filter(|run| !run.is_empty())
            .unwrap_or_else(|| uuid::Uuid::new_v4().to_string());
        if let Some(key) = key {
            self.memory.note_run(key, run.clone());
        }
        Ok(run)
    }

    async fn pass_on(&self, id: SessionId, frame: Frame) -> Result<Option<Frame>> {
        if !self.get(id).await?.abilities.speaks_to_the_tui {
            return Ok(None);
        }
        let body = Members {
            source_raw: Some(frame),
            ..Members::default()
        };
        self.link
            .fetch(
                self.post(id, &["request"], &body),
                Repeat::Never,
                "/source_raw",
            )
            .await
    }
}

#[async_trait]
impl Sessions for DigitalOcean {
    async fn agent(&self, _: Option<SessionId>) -> Result<Agent> {
        Ok(Agent::default())
    }

    async fn list(&self, mut query: Query) -> Result<Page> {
        if query.archived.take() == Some(true) {
            return Ok(Page::default());
        }
        query.search = query.words.take().or(query.search);
        query.used = None;
        let request = self.link.request(Method::GET, &["sessions"]).query(&query);
        let listing: Listing = self.link.fetch(request, Repeat::Freely, "").await?;
        let sessions = listing.sessions.iter().flatten();
        Ok(Page {
            sessions: sessions
                .filter_map(|one| Session::deserialize(one).ok())
                .map(completed)
                .collect(),
            next_page_token: listing.next_page_token.unwrap_or_default(),
        })
    }

    async fn get(&self, id: SessionId) -> Result<Session> {
        let request = self.link.on_session(Method::GET, id, &[]);
        self.link
            .fetch(request, Repeat::Freely, "/session")
            .await
            .map(completed)
    }

    async fn excerpt(&self, id: SessionId, _: Excerpt) -> Result<Snapshot> {
        self.memory.snapshot(&self.link, self.get(id).await?).await
    }

    async fn events(&self, id: SessionId, read: Read) -> Result<EventStream> {
        self.memory
            .events(&self.link, &self.get(id).await?, read)
            .await
    }

    async fn create(&self, spec: NewSession) -> Result<Session> {
        let request = self.link.request(Method::POST, &["sessions"]);
        let request = request
            .header("content-type", "application/x-yaml")
            .json(&Manifest::of(spec)?);
        self.link
            .fetch(request, Repeat::Never, "/session")
            .await
            .map(completed)
    }

    async fn import(&self, _: Import) -> Result<Session> {
        lacks("import a thread")
    }

    async fn start_job(&self, _: NewJob) -> Result<Vec<Entrant>> {
        lacks("run a task, keep a limit or make a worktree")
    }

    async fn command(&self, id: SessionId, command: Command) -> Result<Reply> {
        let nothing = Members::default();
        match command {
            Command::Pause => {
                self.done(self.post(id, &["pause"], &nothing), Repeat::Never)
                    .await
            }
            Command::Start if self.get(id).await?.status == Status::Paused => {
                self.done(self.post(id, &["resume"], &nothing), Repeat::Never)
                    .await
            }
            Command::Start => Ok(Reply::Done(())),
            Command::Delete(removal) => {
                if !removal.dry_run {
                    self.done(self.link.on_session(Method::DELETE, id, &[]), Repeat::Never)
                        .await?;
                }
                Ok(Removed::default().into())
            }
            Command::Input(input) => self.send_input(id, input).await.map(Reply::from),
            Command::Cancel { run } | Command::Interrupt { run } => {
                self.stop_run(id, run).await.map(Reply::from)
            }
            Command::Answer { approval, answer } => {
                let answer = self.memory.readdressed(&approval, answer);
                self.done(self.post(id, &["hitl", &approval], &answer), Repeat::Freely)
                    .await
            }
            Command::Relay(frame) => self.pass_on(id, frame).await.map(Reply::from),
            Command::Update(_) => lacks("rename, archive or limit a session"),
            Command::RollBack { .. } => lacks("go back to an earlier message"),
            Command::Goal(_) | Command::Queue(_) => Err(crossdex_session::Error::NotFound(
                "this host has no goals and no queue of its own".to_owned(),
            )),
            Command::Diff(_) => lacks("show a diff"),
            Command::Merge(_) => lacks("merge"),
            _ => lacks("do that; only a crossdex host can"),
        }
    }
}

/// Fills in what a crossdex host would have said.
fn completed(mut session: Session) -> Session {
    let has_frames = session.agent_kind == KIND_WITH_FRAMES;
    session.abilities = Abilities {
        has_policies: has_frames,
        speaks_to_the_tui: has_frames,
        ..Abilities::default()
    };
    let record = &mut session.record;
    if record.agent.is_empty() {
        record.agent = record
            .agent_kind
            .trim_start_matches("AGENT_KIND_")
            .to_lowercase();
        record.title = Some(record.name.clone());
        record.workspace = "/workspace".into();
        record.last_run_at = Some(record.last_event_at);
        record.has_started = true;
        record.settings.model_provider = Some("remote".to_owned());
        record.destination = Some(Destination::OwnLogin {
            homes: Default::default(),
            server: None,
        });
    }
    session
}

/// Leaves in the TUI's frame only what the service may be given, or takes the frame away.
fn fit_frame(input: &mut Input, abilities: Abilities) -> Result<()> {
    let message = input.frame.take().map(|frame| Message::parse(&frame.0));
    let Some(Ok(Message::Notification { method, mut params })) = message else {
        return Ok(());
    };
    let mut parts = params["input"].as_array().into_iter().flatten();
    let has_image = parts.any(|part| part["text"].is_null());
    if !abilities.speaks_to_the_tui {
        return if has_image {
            lacks("pass an image to this agent")
        } else {
            Ok(())
        };
    }
    if has_image && input.text.trim().is_empty() {
        "[image]".clone_into(&mut input.text);
    }
    // The TUI was told no true settings, so it must not hand ours on as the session's.
    let names_a_model = params["model"]
        .as_str()
        .is_some_and(|model| model != Settings::UNKNOWN_MODEL);
    if let Some(params) = params.as_object_mut() {
        params.retain(|name, _| match name.as_str() {
            "model" | "effort" | "collaborationMode" => names_a_model,
            name => ["threadId", "input", "clientUserMessageId", "outputSchema"].contains(&name),
        });
    }
    input.frame = Some(rpc::notification(&method, &params).into());
    Ok(())
}
