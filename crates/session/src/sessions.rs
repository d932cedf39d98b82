//! What can be done with sessions, wherever they live.

use async_trait::async_trait;
use futures_util::stream::BoxStream;

use crate::{
    Agent, Answer, Cancelled, Check, Command, Diff, DiffScope, Entrant, Event, Excerpt, Frame,
    Import, Input, Merge, Merged, NewJob, NewSession, Page, Query, Read, Removal, Removed, Reply,
    Result, Session, SessionId, Snapshot, Update,
};

/// Events in the order of the log, as many at a time as are ready.
pub type EventStream = BoxStream<'static, Result<Vec<Event>>>;

/// A host's sessions. The facade, the page and the commands know a host only by this.
///
/// A host implements the methods down to `command`. The rest are short ways to send a [`Command`].
#[async_trait]
pub trait Sessions: Send + Sync {
    /// Describes the agent of this session, or else the one that a new session would get.
    async fn agent(&self, of: Option<SessionId>) -> Result<Agent>;
    /// Lists sessions, the most recent first.
    async fn list(&self, query: Query) -> Result<Page>;
    /// Reads one session, without its history.
    async fn get(&self, id: SessionId) -> Result<Session>;
    /// Reads a part of a history. A host of another kind may give more than was asked for.
    async fn excerpt(&self, id: SessionId, wanted: Excerpt) -> Result<Snapshot>;
    /// Reads a session's log.
    async fn events(&self, id: SessionId, read: Read) -> Result<EventStream>;
    /// Makes a session.
    async fn create(&self, spec: NewSession) -> Result<Session>;
    /// Makes a session of a thread that began elsewhere.
    async fn import(&self, import: Import) -> Result<Session>;
    /// Makes a job's sessions and gives each the prompt. The entrants come back in their order.
    async fn start_job(&self, job: NewJob) -> Result<Vec<Entrant>>;
    /// Carries out a command on one session.
    async fn command(&self, id: SessionId, command: Command) -> Result<Reply>;

    /// Reads the whole history.
    async fn snapshot(&self, id: SessionId) -> Result<Snapshot> {
        self.excerpt(id, Excerpt::default()).await
    }

    /// Sends [`Command::Update`].
    async fn update(&self, id: SessionId, update: Update) -> Result<Session> {
        let reply = self.command(id, Command::Update(update)).await?;
        Ok(*Box::<Session>::try_from(reply)?)
    }

    /// Sends [`Command::Pause`].
    async fn pause(&self, id: SessionId) -> Result<()> {
        self.command(id, Command::Pause).await?.try_into()
    }

    /// Sends [`Command::Start`].
    async fn resume(&self, id: SessionId) -> Result<()> {
        self.command(id, Command::Start).await?.try_into()
    }

    /// Sends [`Command::Delete`].
    async fn remove(&self, id: SessionId, removal: Removal) -> Result<Removed> {
        self.command(id, Command::Delete(removal)).await?.try_into()
    }

    /// Deletes a session, unless that would lose work.
    async fn destroy(&self, id: SessionId) -> Result<()> {
        self.remove(id, Removal::default()).await.map(drop)
    }

    /// Deletes a session with all its work.
    async fn discard(&self, id: SessionId) -> Result<Removed> {
        let removal = Removal {
            force: true,
            dry_run: false,
        };
        self.remove(id, removal).await
    }

    /// Sends [`Command::Input`], and gives the run's id.
    async fn input(&self, id: SessionId, input: Input) -> Result<String> {
        self.command(id, Command::Input(input)).await?.try_into()
    }

    /// Sends [`Command::Cancel`].
    async fn cancel(&self, id: SessionId, run: Option<String>) -> Result<Cancelled> {
        self.command(id, Command::Cancel { run }).await?.try_into()
    }

    /// Sends [`Command::Interrupt`].
    async fn interrupt(&self, id: SessionId, run: Option<String>) -> Result<Cancelled> {
        self.command(id, Command::Interrupt { run })
            .await?
            .try_into()
    }

    /// Sends [`Command::RollBack`].
    async fn roll_back(&self, id: SessionId, before_run: String) -> Result<()> {
        self.command(id, Command::RollBack { before_run })
            .await?
            .try_into()
    }

    /// Sends [`Command::Answer`].
    async fn answer(&self, id: SessionId, approval: String, answer: Answer) -> Result<()> {
        self.command(id, Command::Answer { approval, answer })
            .await?
            .try_into()
    }

    /// Sends [`Command::Relay`].
    async fn relay(&self, id: SessionId, request: Frame) -> Result<Option<Frame>> {
        self.command(id, Command::Relay(request)).await?.try_into()
    }

    /// Sends [`Command::Diff`].
    async fn diff(&self, id: SessionId, scope: DiffScope) -> Result<Diff> {
        Box::try_from(self.command(id, Command::Diff(scope)).await?).map(|diff| *diff)
    }

    /// Sends [`Command::Merge`].
    async fn merge(&self, id: SessionId, merge: Merge) -> Result<Merged> {
        self.command(id, Command::Merge(merge)).await?.try_into()
    }

    /// Sends [`Command::Look`] if the session has files that may have changed. If that fails, the session is given as it was.
    async fn looked_at(&self, session: Session) -> Session {
        if !session.is_worth_a_look() {
            return session;
        }
        let reply = self.command(session.session_id, Command::Look).await;
        reply
            .and_then(Box::<Session>::try_from)
            .map_or(session, |session| *session)
    }

    /// Sends [`Command::Check`].
    async fn check(&self, id: SessionId, command: Option<String>) -> Result<Check> {
        self.command(id, Command::Check { command })
            .await?
            .try_into()
    }
}
