//! Starting jobs: their sessions, their plans, and their places in the queue.

use std::sync::Arc;
use std::time::Duration;

use crossdex_agent::requests::turn_from;
use crossdex_session::{
    Entrant, Error, Input, Job, NewJob, NewSession, Plan, Predecessor, Result, Reviewer, Session,
    SessionId, SessionRecord, Sessions, Stage, Tip, Update, Variables, names,
};
use crossdex_work::{PROJECT_FILE, Work, job_of_project};
use futures_util::future::join_all;

use super::order::{Order, of_its_programs};
use super::planning::{Planned, Round, plan};
use super::queue::Queue;
use super::review;
use crate::lifecycle::{Lifecycle, check_is_a_check};
use crate::sessions::supervisor::Supervisor;

/// A job that has a place is shown as running, unless it takes longer than this to begin.
const TIME_TO_BEGIN: Duration = Duration::from_secs(5);

/// All that starts the jobs of one request.
pub(crate) struct Starter<'s> {
    pub sessions: &'s dyn Sessions,
    pub lifecycle: &'s Arc<Lifecycle>,
    pub queue: &'s Arc<Queue>,
    /// A session's commands get all of a local command's variables. Otherwise they get the host's, with that command's programs.
    pub borrows_variables: bool,
    pub job: NewJob,
}

impl Starter<'_> {
    /// Queues the tasks in their order. Whatever goes wrong with one job is that one's alone.
    pub async fn start(self) -> Result<Vec<Entrant>> {
        let (rounds, before) = self.read().await?;
        let mut entrants = Vec::new();
        for round in rounds {
            let entering = round
                .entrants
                .into_iter()
                .map(|planned| self.enter(planned, &round.prompt, &before));
            entrants.extend(join_all(entering).await);
        }
        Ok(entrants)
    }

    /// The request's jobs, and the sessions that they come after.
    async fn read(&self) -> Result<(Vec<Round>, Vec<SessionRecord>)> {
        let rounds = plan(&self.job)?;
        self.job
            .check
            .iter()
            .filter(|check| !check.is_empty())
            .try_for_each(|check| check_is_a_check(check))?;
        let mut before = Vec::new();
        for id in &self.job.after {
            before.push(self.sessions.get(*id).await?.record);
        }
        Ok((rounds, before))
    }

    /// Refuses a request with a prompt, an image or a name that could not be used.
    pub fn check_prompts(&self) -> Result<()> {
        for round in plan(&self.job)? {
            let mut names = round
                .entrants
                .iter()
                .filter_map(|planned| planned.spec.name.as_deref());
            names.try_for_each(names::check)?;
            self.check_prompt(round.prompt)?;
        }
        Ok(())
    }

    fn check_prompt(&self, text: String) -> Result<()> {
        let images = self.job.images.clone();
        turn_from(&Input {
            text,
            images,
            ..Input::default()
        })
        .map(drop)
    }

    /// Makes the first task's sessions as far as their first turn, and deletes them again. It refuses what a start would.
    pub async fn rehearse(self) -> Result<Vec<Session>> {
        self.check_prompts()?;
        let (rounds, before) = self.read().await?;
        let mut sessions = Vec::new();
        for mut planned in rounds.into_iter().take(1).flat_map(|round| round.entrants) {
            let id = planned.spec.session_id.unwrap_or_default();
            planned.spec.name = None;
            let tried = async {
                let mut made = self.make(&mut planned, &before).await?;
                self.plan_for(&mut made, &before).await?;
                self.lifecycle.check_installed(&made.agent, id)?;
                self.hold(id).await?.check_can_run().await?;
                Ok(Session {
                    warnings: made.warnings,
                    ..self.sessions.get(id).await?
                })
            };
            let tried: Result<_> = tried.await;
            let _ = self.sessions.discard(id).await;
            self.lifecycle.node.shells.forget(id);
            sessions.push(tried?);
        }
        Ok(sessions)
    }

    async fn hold(&self, id: SessionId) -> Result<Arc<Supervisor>> {
        let held = self.lifecycle.supervisors.hold(id).await?;
        held.ok_or_else(|| Error::Conflict("the new session was taken over; try again".to_owned()))
    }

    async fn enter(&self, mut planned: Planned, prompt: &str, before: &[SessionRecord]) -> Entrant {
        let id = planned.spec.session_id.unwrap_or_default();
        // The request is a repeat.
        if let Ok(session) = self.sessions.get(id).await
            && session.job.is_some()
        {
            return Entrant::Started {
                session: Box::new(session),
            };
        }
        let name = planned.spec.name.clone();
        let outcome = match self.make(&mut planned, before).await {
            Ok(session) => {
                let queued = self.enqueue(session, planned, prompt, before).await;
                if queued.is_err()
                    && self
                        .sessions
                        .get(id)
                        .await
                        .is_ok_and(|session| session.last_run_at.is_none())
                {
                    let _ = self.sessions.discard(id).await;
                }
                queued
            }
            Err(error) => Err(error),
        };
        match outcome {
            Ok(session) => Entrant::Started {
                session: Box::new(session),
            },
            Err(error) => {
                self.lifecycle.node.shells.forget(id);
                Entrant::Refused {
                    name,
                    error: error.to_string(),
                }
            }
        }
    }

    fn variables_of(&self, lent: Variables) -> Variables {
        if self.borrows_variables {
            return lent;
        }
        let mut variables: Variables = std::env::vars_os().collect();
        let mut programs = of_its_programs(lent);
        // The host's agents have their logins and their conversations there.
        programs.retain(|name, _| name != "HOME" && !name.to_string_lossy().starts_with("XDG_"));
        let name = std::ffi::OsString::from("PATH");
        let mut folders = Vec::new();
        for folder in [&programs, &variables]
            .iter()
            .filter_map(|set| set.get(&name))
            .flat_map(std::env::split_paths)
        {
            if !folders.contains(&folder) {
                folders.push(folder);
            }
        }
        variables.extend(programs);
        variables.extend(std::env::join_paths(folders).map(|path| (name, path)));
        variables
    }

    async fn make(&self, planned: &mut Planned, before: &[SessionRecord]) -> Result<Session> {
        // Before it is made, since its seal and its set-up go by them.
        if let Some(mut lent) = self.job.variables.clone() {
            lent.variables = self.variables_of(lent.variables);
            self.lifecycle
                .node
                .shells
                .lend(planned.spec.session_id.unwrap_or_default(), lent);
        }
        if before.iter().any(|other| other.worktree.is_some()) {
            planned.spec.worktree.get_or_insert_default();
        }
        let mut spec = planned.spec.clone();
        if let Some(name) = spec.name.as_mut().filter(|_| planned.may_be_renamed)
            && self
                .lifecycle
                .node
                .store
                .logs
                .has_name(name.clone())
                .await?
        {
            *name += &format!("-{:.4}", spec.session_id.unwrap_or_default().to_string());
        }
        self.sessions.create(spec).await
    }

    async fn enqueue(
        &self,
        mut made: Session,
        planned: Planned,
        prompt: &str,
        before: &[SessionRecord],
    ) -> Result<Session> {
        let node = &self.lifecycle.node;
        let id = made.session_id;
        let mut order = Order::default();
        order.prompt = node.mask_for(id).without_secrets(prompt.to_owned());
        order.images.clone_from(&self.job.images);
        order.by.clone_from(&self.job.by);
        self.check_prompt(order.prompt.clone())?;
        let job = Job {
            stage: Stage::Queued,
            plan: self.plan_for(&mut made, before).await?,
            task: planned.label,
            ..Job::default()
        };
        if planned.title.is_some() {
            let title = planned.title;
            self.sessions
                .update(
                    id,
                    Update {
                        title,
                        ..Update::default()
                    },
                )
                .await?;
        }
        let supervisor = self.hold(id).await?;
        supervisor.check_can_run().await?;
        let start = order.prompt.clone();
        order.write(node, &made).await?;
        if self.job.is_followed {
            let given_by_the_turn = node.busy_checkout_warning(&made).await?;
            made.warnings
                .retain(|warning| Some(warning) != given_by_the_turn.as_ref());
        }
        let queue_it = |tip: &mut Tip| {
            tip.session.note_prompt(&start);
            tip.session.job = Some(job);
            tip.session.trigger.clone_from(&self.job.trigger);
        };
        supervisor.log.update(queue_it).await?;

        // It is in the store now, so it will run whatever comes of this.
        let _ = self.queue.look().await;
        if self.queue.drives(id) && before.is_empty() {
            let has_begun = |tip: &Tip| {
                !tip.session
                    .job
                    .as_ref()
                    .is_some_and(|job| matches!(job.stage, Stage::Queued | Stage::Starting))
            };
            let _ = tokio::time::timeout(TIME_TO_BEGIN, supervisor.log.wait_until(has_begun)).await;
        }
        let mut session = self.sessions.get(id).await.unwrap_or_else(|_| made.clone());
        session.warnings = made.warnings;
        Ok(session)
    }

    /// What is to follow its turns, by the request and the project. It refuses a plan that could not be carried out.
    async fn plan_for(&self, made: &mut Session, before: &[SessionRecord]) -> Result<Plan> {
        let job = &self.job;
        let invalid = |reason: String| Err(Error::Invalid(reason));
        let (project, mut defaults) = job_of_project(made.project())?;
        if !defaults.is_empty() && !(self.lifecycle.is_trusted)(project) {
            let words = format!(
                "[job] in {PROJECT_FILE} is not used, since {}",
                crossdex_work::not_trusted(project)
            );
            if job.merge && job.check.is_none() && defaults.check.is_some() {
                return invalid(format!("it would be merged unchecked: {words}"));
            }
            made.warnings.push(words);
            defaults = Default::default();
        }
        let repository = |session: &SessionRecord| {
            session
                .worktree
                .as_ref()
                .map(|worktree| worktree.common_dir.clone())
        };
        if let Some(other) = before
            .iter()
            .find(|other| repository(other) != repository(made))
        {
            return invalid(format!(
                "it cannot start from the work of {}, which has no worktree in this repository",
                other.name
            ));
        }
        if job.merge
            && made
                .worktree
                .as_ref()
                .is_none_or(|worktree| worktree.target.is_none())
        {
            return invalid(
                "it cannot be merged by itself, since no branch is checked out".to_owned(),
            );
        }
        if let Some(reviewer) = &job.review {
            self.try_reviewer(reviewer, made).await?;
        }
        let check = job
            .check
            .clone()
            .or(defaults.check)
            .or(before
                .iter()
                .find_map(|other| other.standing_check().map(str::to_owned)))
            .filter(|check| !check.is_empty());
        check.as_deref().map(check_is_a_check).transpose()?;
        for other in before.iter().filter(|other| job.merge && !other.is_merged) {
            if !other.job.as_ref().is_some_and(|job| job.plan.merge) {
                made.warnings
                    .push(format!("the work of {} will be merged with it", other.name));
            }
        }
        let predecessor = |other: &SessionRecord| Predecessor {
            session_id: other.session_id,
            name: other.name.clone(),
        };
        Ok(Plan {
            check,
            retries: job.retries.or(defaults.retries).unwrap_or(0),
            review: job.review.clone(),
            merge: job.merge,
            after: before.iter().map(predecessor).collect(),
        })
    }

    /// Refuses a review that could not be done.
    async fn try_reviewer(&self, reviewer: &Reviewer, made: &Session) -> Result<()> {
        if !Work::is_in_git(&self.lifecycle.node.work_of(made)) {
            return Err(Error::Invalid(
                "a review reads the diff, and this folder is in no git checkout".to_owned(),
            ));
        }
        let spec = NewSession {
            workspace: Some(made.workspace.clone()),
            session_id: Some(SessionId::new_v4()),
            ..review::spec_for(reviewer, made.session_id, made.limits)
        };
        let tried = self.lifecycle.try_choices(&spec, made.session_id).await;
        tried.map_err(|error| Error::Invalid(format!("its reviewer cannot work: {error}")))?;
        Ok(())
    }
}
