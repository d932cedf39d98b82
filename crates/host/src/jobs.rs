//! Starting a job: its sessions, their names and worktrees, and their first message.

use crossdex_session::{
    Entrant, Error, Input, NewJob, NewSession, Result, Session, SessionId, Sessions, Update,
};
use futures_util::future::join_all;

use crate::lifecycle::check_is_a_check;
use crate::sessions::node::Node;

/// Each needs a worktree and an agent.
const MOST_ENTRANTS: usize = 64;

/// One of a job's sessions, as it is to be made.
struct Planned {
    spec: NewSession,
    title: Option<String>,
}

/// Starts every entrant at once. Whatever goes wrong with one is that one's alone.
pub(crate) async fn start(
    sessions: &dyn Sessions,
    node: &Node,
    job: NewJob,
) -> Result<Vec<Entrant>> {
    let entering = plan(&job)?
        .into_iter()
        .map(|planned| enter(sessions, node, &job, planned));
    Ok(join_all(entering).await)
}

fn plan(job: &NewJob) -> Result<Vec<Planned>> {
    if job.prompt.trim().is_empty() {
        return Err(Error::Invalid("the task is blank".to_owned()));
    }
    if !(1..=MOST_ENTRANTS).contains(&job.entrants.len()) {
        return Err(Error::Invalid(format!(
            "a job has 1 to {MOST_ENTRANTS} entrants"
        )));
    }
    if let Some(command) = &job.check {
        check_is_a_check(command)?;
    }
    if let [only] = &job.entrants[..] {
        let mut spec = only.clone();
        spec.name = job.name.clone().or(spec.name);
        spec.is_left_alone = true;
        return Ok(vec![Planned {
            spec,
            title: job.title.clone(),
        }]);
    }
    let race_id = job.id.unwrap_or_else(uuid::Uuid::new_v4);
    let stem = job
        .name
        .clone()
        .unwrap_or_else(|| format!("race-{:.4}", race_id.to_string()));
    let entrant = |(spec, number): (&NewSession, usize)| {
        let mut spec = spec.clone();
        spec.name.get_or_insert_with(|| format!("{stem}-{number}"));
        spec.worktree.get_or_insert_default();
        spec.race_id = Some(race_id);
        spec.is_left_alone = true;
        let title = job.title.as_ref().map(|title| format!("{title}-{number}"));
        Planned { spec, title }
    };
    Ok(job.entrants.iter().zip(1..).map(entrant).collect())
}

async fn enter(
    sessions: &dyn Sessions,
    node: &Node,
    job: &NewJob,
    mut planned: Planned,
) -> Entrant {
    let name = planned.spec.name.clone();
    let id = *planned
        .spec
        .session_id
        .get_or_insert_with(SessionId::new_v4);
    // Before it is made, since its seal and its set-up go by them.
    if let Some(variables) = job.variables.clone() {
        node.shells.lend(id, variables);
    }
    let outcome = match sessions.create(planned.spec).await {
        Err(error) => {
            node.shells.forget(id);
            Err(error)
        }
        Ok(session) => {
            let begun = begin(sessions, node, job, session, planned.title).await;
            // In a repeated request it may have run before.
            if begun.is_err()
                && sessions
                    .get(id)
                    .await
                    .is_ok_and(|session| session.last_run_at.is_none())
            {
                let _ = sessions.discard(id).await;
            }
            begun
        }
    };
    outcome.unwrap_or_else(|error| Entrant::Refused {
        name,
        error: error.to_string(),
    })
}

async fn begin(
    sessions: &dyn Sessions,
    node: &Node,
    job: &NewJob,
    mut session: Session,
    title: Option<String>,
) -> Result<Entrant> {
    let id = session.session_id;
    if title.is_some() {
        session.record = sessions
            .update(
                id,
                Update {
                    title,
                    ..Update::default()
                },
            )
            .await?
            .record;
    }
    if job.is_followed {
        let given_by_the_turn = node.busy_checkout_warning(&session).await?;
        session
            .warnings
            .retain(|warning| Some(warning) != given_by_the_turn.as_ref());
    }
    let input = Input {
        text: job.prompt.clone(),
        check: job.check.clone(),
        key: job.id.map(|id| id.to_string()),
        by: job.by.clone(),
        ..Input::default()
    };
    Ok(Entrant::Started {
        run_id: sessions.input(id, input).await?,
        session: Box::new(session),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn job(entrants: usize, name: Option<&str>) -> NewJob {
        NewJob {
            prompt: "Mend it".to_owned(),
            entrants: vec![NewSession::default(); entrants],
            name: name.map(str::to_owned),
            id: Some(uuid::Uuid::from_u128(0xabcd << 112)),
            ..NewJob::default()
        }
    }

    fn names(job: &NewJob) -> Vec<String> {
        plan(job)
            .unwrap()
            .into_iter()
            .filter_map(|planned| planned.spec.name)
            .collect()
    }

    #[test]
    fn only_a_race_numbers_its_entrants_and_gives_them_worktrees() {
        assert_eq!(names(&job(1, Some("fix"))), ["fix"]);
        assert_eq!(names(&job(2, Some("fix"))), ["fix-1", "fix-2"]);
        assert_eq!(names(&job(2, None)), ["race-abcd-1", "race-abcd-2"]);
        for (entrants, is_a_race) in [(1, false), (3, true)] {
            for Planned { spec, .. } in plan(&job(entrants, None)).unwrap() {
                assert_eq!(
                    [spec.worktree.is_some(), spec.race_id.is_some()],
                    [is_a_race; 2]
                );
            }
        }
    }

    #[test]
    fn a_job_that_cannot_work_is_refused_before_anything_is_made() {
        let blank_prompt = NewJob {
            prompt: " \n".to_owned(),
            ..job(1, None)
        };
        let blank_check = NewJob {
            check: Some(" ".to_owned()),
            ..job(1, None)
        };
        for job in [
            blank_prompt,
            blank_check,
            job(0, None),
            job(MOST_ENTRANTS + 1, None),
        ] {
            assert!(matches!(plan(&job), Err(Error::Invalid(_))));
        }
    }
}
