//! Starting what a trigger starts, or only trying to. A second start of one execution makes nothing new.

use crossdex_agent::requests::turn_from;
use crossdex_session::{
    Entrant, Error, Execution, Input, Job, NewJob, NewSession, Result, Session, SessionId,
    Sessions, StartedSession, Target, Trigger,
};
use crossdex_store::{Book, TextKind};
use uuid::Uuid;

use super::{Triggers, payload};
use crate::jobs::{Starter, session_ids};
use crate::workspace::manifest::Manifest;

/// It leaves room in a name for the execution's number, a task's label and an entrant's number.
const LONGEST_STEM: usize = 20;
const LONGEST_STEM_OF_ONE_JOB: usize = 48;

/// What came of a start.
pub(super) enum Start {
    Begun {
        sessions: Vec<StartedSession>,
        run_id: Option<String>,
        /// Why some of its jobs could not start.
        refusal: Option<String>,
    },
    /// The session that it reuses is at work.
    WaitsFor(SessionId),
}

/// The request for an execution's jobs. Its sessions are named for the trigger and this number.
fn request_for(
    name: &str,
    number: u64,
    id: Uuid,
    mut job: NewJob,
    is_untrusted: bool,
) -> Result<NewJob> {
    let longest = if job.tasks.len() > 1 {
        LONGEST_STEM
    } else {
        LONGEST_STEM_OF_ONE_JOB
    };
    let stem = job.name.as_deref().unwrap_or(name);
    job.name = Some(format!("{stem:.longest$}-{number}"));
    job.id = Some(id);
    for entrant in job.entrants.iter_mut().filter(|_| is_untrusted) {
        if entrant.settings.sandbox_mode() == Some("danger-full-access") {
            let reason = "a payload is untrusted text, so only a sealed job may read it; leave out danger-full-access";
            return Err(Error::Invalid(reason.to_owned()));
        }
        // A seal that was asked for is never done without.
        entrant.allow_hosts.get_or_insert_default();
    }
    Ok(job)
}

/// The key of the input that an execution sends to a session that it reuses.
fn key_of(execution: Uuid) -> String {
    format!("trigger-{execution}")
}

fn job_for(prompt: String) -> NewJob {
    NewJob {
        prompt,
        entrants: vec![NewSession::default()],
        ..NewJob::default()
    }
}

impl Triggers {
    fn starter(&self, job: NewJob) -> Starter<'_> {
        Starter {
            // No shell's secrets are stored with a trigger, so its jobs have the host's variables.
            borrows_variables: false,
            ..self.host.starter(job)
        }
    }

    /// Makes the session in which the job then runs, unless it is there.
    async fn make_from(
        &self,
        manifest: &str,
        job: &NewJob,
        is_named: bool,
        is_untrusted: bool,
    ) -> Result<()> {
        let id = session_ids(job).pop().unwrap_or_default();
        match self.host.get(id).await {
            Err(Error::NotFound(_)) => {}
            found => return found.map(drop),
        }
        let mut manifest = Manifest::from_yaml(manifest.as_bytes())?;
        let name = job.name.clone().unwrap_or_default();
        let is_free = is_named && !self.host.store().logs.has_name(name.clone()).await?;
        manifest.name = is_free.then_some(name);
        manifest.leave_alone(is_untrusted);
        let spec = NewSession {
            session_id: Some(id),
            is_left_alone: true,
            ..NewSession::default()
        };
        self.host
            .lifecycle
            .create_from(manifest, spec, None)
            .await
            .map(drop)
    }

    /// Makes the sessions of a firing as far as their first turn, and deletes them again.
    pub(super) async fn rehearse(
        &self,
        name: &str,
        target: Target,
        is_untrusted: bool,
    ) -> Result<Vec<Session>> {
        let request = |job| request_for(name, 1, Uuid::new_v4(), job, is_untrusted);
        match target {
            Target::Jobs(job) => self.starter(request(*job)?).rehearse().await,
            Target::Manifest { prompt, manifest } => {
                let starter = self.starter(request(job_for(prompt))?);
                starter.check_prompts()?;
                self.make_from(&manifest, &starter.job, false, is_untrusted)
                    .await?;
                let mut sessions = starter.rehearse().await?;
                let warnings = Manifest::from_yaml(manifest.as_bytes())?.warnings;
                sessions
                    .iter_mut()
                    .for_each(|session| session.warnings.extend(warnings.clone()));
                Ok(sessions)
            }
            Target::Session { prompt, session_id } => {
                turn_from(&Input {
                    text: prompt,
                    ..Input::default()
                })?;
                Ok(vec![self.bound_session(session_id).await?])
            }
        }
    }

    /// Starts an execution's jobs, or its turn.
    pub(super) async fn start(
        &self,
        trigger: &Trigger,
        mut target: Target,
        execution: &Execution,
    ) -> Result<Start> {
        let id = execution.execution_id;
        let is_untrusted = target.has_payload();
        let payload = self.rows().text(id, TextKind::Payload).await?;
        payload::fill_in(&mut target, payload.as_deref());
        let (job, manifest) = match target {
            Target::Jobs(job) => (*job, None),
            Target::Manifest { prompt, manifest } => (job_for(prompt), Some(manifest)),
            Target::Session { prompt, session_id } => {
                return self
                    .send(trigger, id, session_id, prompt, is_untrusted)
                    .await;
            }
        };
        let mut job = request_for(&trigger.name, execution.number, id, job, is_untrusted)?;
        job.by = Some(trigger.by.clone());
        job.trigger = Some(Box::new(trigger.mark()));
        let mut threads = session_ids(&job);
        if job.review.is_some() {
            threads.extend(threads.clone().into_iter().map(Job::reviewer_of));
        }
        self.change_execution(execution, |book: &mut Book, _| book.threads = threads)
            .await?;
        if let Some(manifest) = manifest {
            self.make_from(&manifest, &job, true, is_untrusted).await?;
        }
        let mut sessions = Vec::new();
        let mut refusal = None;
        for entrant in self.starter(job).start().await? {
            match entrant {
                Entrant::Started { session } => sessions.push(StartedSession {
                    session_id: session.session_id,
                    name: session.record.name,
                }),
                Entrant::Refused { error, .. } => refusal = refusal.or(Some(error)),
            }
        }
        Ok(Start::Begun {
            sessions,
            run_id: None,
            refusal,
        })
    }

    /// All that an execution may have started: each session, with its run if that alone is the execution's.
    pub(super) async fn work_of(
        &self,
        target: Target,
        execution: &Execution,
    ) -> Result<Vec<(SessionId, Option<String>)>> {
        let id = execution.execution_id;
        let job = match target {
            Target::Session { session_id, .. } => {
                let session_id = execution
                    .sessions
                    .first()
                    .map_or(session_id, |first| first.session_id);
                let run = match self
                    .host
                    .store()
                    .logs
                    .run_of_input(session_id, key_of(id))
                    .await
                {
                    Err(Error::NotFound(_)) => None,
                    run => run?,
                };
                return Ok(Vec::from_iter(run.map(|run| (session_id, Some(run)))));
            }
            Target::Jobs(job) => *job,
            Target::Manifest { prompt, .. } => job_for(prompt),
        };
        let ids = session_ids(&NewJob {
            id: Some(id),
            ..job
        });
        Ok(ids.into_iter().map(|id| (id, None)).collect())
    }

    async fn send(
        &self,
        trigger: &Trigger,
        execution: Uuid,
        id: SessionId,
        text: String,
        is_untrusted: bool,
    ) -> Result<Start> {
        let session = self.bound_session(id).await?;
        if is_untrusted && !session.is_sealed() {
            return Err(Error::Invalid(format!(
                "{} is no longer sealed",
                session.name
            )));
        }
        let key = key_of(execution);
        let mut run_id = self.host.store().logs.run_of_input(id, key.clone()).await?;
        if run_id.is_none() {
            if session.is_under_way() {
                return Ok(Start::WaitsFor(id));
            }
            let input = Input {
                text,
                key: Some(key),
                by: Some(trigger.by.clone()),
                needs_its_own_turn: true,
                trigger: Some(Box::new(trigger.mark())),
                ..Input::default()
            };
            run_id = match self.host.input(id, input).await {
                Err(Error::Conflict(_)) if self.host.get(id).await?.is_under_way() => {
                    return Ok(Start::WaitsFor(id));
                }
                sent => Some(sent?),
            };
        }
        let sessions = vec![StartedSession {
            session_id: id,
            name: session.record.name,
        }];
        Ok(Start::Begun {
            sessions,
            run_id,
            refusal: None,
        })
    }
}
