//! Reads a request for jobs: which sessions it asks for, with their names and their tasks.

use crossdex_session::{Error, NewJob, NewSession, Result, SessionId, Task};
use sha2::{Digest, Sha256};

/// Each needs a worktree and an agent.
const MOST_ENTRANTS: usize = 64;
const MOST_JOBS: usize = 2000;
const MOST_RETRIES: u32 = 100;
/// It leaves room in a name for a prefix and a number.
const LONGEST_LABEL: usize = 32;

/// One job, as its session is to be made.
pub(super) struct Planned {
    pub spec: NewSession,
    pub title: Option<String>,
    pub label: Option<String>,
    /// Its name comes from a file's or a trigger's, so it may take another if that is taken.
    pub may_be_renamed: bool,
}

/// One task's prompt, and its entrants.
pub(super) struct Round {
    pub prompt: String,
    pub entrants: Vec<Planned>,
}

fn check(job: &NewJob) -> Result<()> {
    let is_blank = |task: &&Task| task.prompt.trim().is_empty();
    let reason = match job.tasks.iter().find(is_blank) {
        Some(task) => format!("the task {:.100} is blank", task.label),
        None if job.tasks.is_empty() && job.prompt.trim().is_empty() => {
            "the task is blank".to_owned()
        }
        None if !(1..=MOST_ENTRANTS).contains(&job.entrants.len()) => {
            format!("a job has 1 to {MOST_ENTRANTS} entrants")
        }
        None if job.tasks.len() * job.entrants.len() > MOST_JOBS => {
            format!("one request makes at most {MOST_JOBS} jobs")
        }
        None if job.retries > Some(MOST_RETRIES) => {
            format!("a job has at most {MOST_RETRIES} retries")
        }
        None if job.merge && job.entrants.len() > 1 => {
            "a race cannot be merged by itself; compare its entrants, and merge one".to_owned()
        }
        None if job.tasks.len() > 1
            && job.entrants.iter().any(|spec| spec.session_id.is_some()) =>
        {
            "with several tasks, an entrant takes no `session_id`".to_owned()
        }
        None => return Ok(()),
    };
    Err(Error::Invalid(reason))
}

/// The ids of a request's sessions, in order. They follow from the request's own, if it has one.
pub(crate) fn session_ids(job: &NewJob) -> Vec<SessionId> {
    let request = job.id.unwrap_or_else(uuid::Uuid::new_v4);
    let entrants = std::iter::repeat_n(&job.entrants, job.tasks.len().max(1)).flatten();
    let id = |(place, spec): (usize, &NewSession)| {
        let digest = Sha256::digest(format!("{request} {place}"));
        let bytes = digest.first_chunk().copied().unwrap_or_default();
        spec.session_id
            .unwrap_or(uuid::Builder::from_random_bytes(bytes).into_uuid())
    };
    entrants.enumerate().map(id).collect()
}

/// The jobs of a request, task by task.
pub(super) fn plan(job: &NewJob) -> Result<Vec<Round>> {
    check(job)?;
    let race_id = (job.entrants.len() > 1).then(|| job.id.unwrap_or_else(uuid::Uuid::new_v4));
    let tasks = job
        .tasks
        .iter()
        .map(Some)
        .chain(job.tasks.is_empty().then_some(None));
    let mut ids = session_ids(job).into_iter();
    let round = |task: Option<&Task>| {
        let parts = [job.prompt.as_str(), task.map_or("", |task| &task.prompt)];
        let parts: Vec<_> = parts
            .into_iter()
            .filter(|part| !part.trim().is_empty())
            .collect();
        let entrants = job.entrants.iter().zip(1..);
        Round {
            prompt: parts.join("\n\n"),
            entrants: entrants
                .map(|(spec, number)| {
                    let spec = NewSession {
                        session_id: ids.next(),
                        ..spec.clone()
                    };
                    entrant(job, task, spec, race_id.map(|id| (id, number)))
                })
                .collect(),
        }
    };
    Ok(tasks.map(round).collect())
}

/// `race` is the race's id, and this entrant's number in it.
fn entrant(
    job: &NewJob,
    task: Option<&Task>,
    mut spec: NewSession,
    race: Option<(uuid::Uuid, usize)>,
) -> Planned {
    spec.is_left_alone = true;
    if race.is_some() || job.tasks.len() > 1 || job.merge {
        spec.worktree.get_or_insert_default();
    }
    let of_the_task = task
        .filter(|_| job.name.is_none() || job.tasks.len() > 1)
        .map(|task| name_for(&task.label));
    let may_be_renamed = of_the_task.is_some() || job.trigger.is_some();
    let parts: Vec<_> = job.name.clone().into_iter().chain(of_the_task).collect();
    let name = (!parts.is_empty()).then(|| parts.join("-"));
    let mut title = job.title.clone();
    if let Some((id, number)) = race {
        let stem = name.unwrap_or_else(|| crossdex_session::names::of_race(id));
        spec.name.get_or_insert_with(|| format!("{stem}-{number}"));
        spec.race_id = Some(id);
        title = title.map(|title| format!("{title}-{number}"));
    } else {
        spec.name = name.or(spec.name);
    }
    Planned {
        spec,
        title,
        label: task.map(|task| format!("{:.200}", task.label)),
        may_be_renamed,
    }
}

/// A session's name for a label such as `issues/12 Fix it.md`.
fn name_for(label: &str) -> String {
    let stem = std::path::Path::new(label)
        .file_stem()
        .unwrap_or_default()
        .to_string_lossy();
    let words: Vec<_> = stem
        .split(|sign: char| !sign.is_ascii_alphanumeric() && sign != '_')
        .filter(|word| !word.is_empty())
        .collect();
    let name = format!("{:.LONGEST_LABEL$}", words.join("-"));
    match name.trim_matches(['-', '_']) {
        "" => "job".to_owned(),
        name => name.to_owned(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn job(entrants: usize, name: Option<&str>, labels: &[&str]) -> NewJob {
        let task = |label: &&str| Task {
            label: (*label).to_owned(),
            prompt: "This".to_owned(),
        };
        NewJob {
            prompt: "Mend it".to_owned(),
            tasks: labels.iter().map(task).collect(),
            entrants: vec![NewSession::default(); entrants],
            name: name.map(str::to_owned),
            id: Some(uuid::Uuid::from_u128(0xabcd << 112)),
            ..NewJob::default()
        }
    }

    #[test]
    fn jobs_are_named_for_their_files_and_numbered_in_a_race() {
        for (job, names, have_worktrees) in [
            (job(1, Some("fix"), &[]), "fix", false),
            (job(2, Some("fix"), &[]), "fix-1 fix-2", true),
            (job(2, None, &[]), "race-abcd-1 race-abcd-2", true),
            (job(1, Some("fix"), &["a.md"]), "fix", false),
            (
                job(1, None, &["issues/12 Fix it!.md", "日本.txt"]),
                "12-Fix-it job",
                true,
            ),
            (
                job(2, Some("n"), &["a", "b"]),
                "n-a-1 n-a-2 n-b-1 n-b-2",
                true,
            ),
        ] {
            let specs: Vec<_> = plan(&job)
                .unwrap()
                .into_iter()
                .flat_map(|round| round.entrants)
                .map(|planned| planned.spec)
                .collect();
            assert_eq!(
                Vec::from_iter(specs.iter().filter_map(|spec| spec.name.clone())).join(" "),
                names
            );
            assert!(
                specs
                    .iter()
                    .all(|spec| spec.worktree.is_some() == have_worktrees)
            );
        }
    }

    #[test]
    fn a_job_that_cannot_work_is_refused_before_anything_is_made() {
        let blank_prompt = NewJob {
            prompt: " \n".to_owned(),
            ..job(1, None, &[])
        };
        let merged_race = NewJob {
            merge: true,
            ..job(2, None, &[])
        };
        for job in [
            blank_prompt,
            merged_race,
            job(0, None, &[]),
            job(MOST_ENTRANTS + 1, None, &[]),
        ] {
            assert!(matches!(plan(&job), Err(Error::Invalid(_))));
        }
    }
}
