//! Tries the seal: whether one can be made, and whether each installed agent starts in it.

use anyhow::Result;
use crossdex_agent::{KnownAgent, NoSeal, Purpose, Roster};
use crossdex_session::{Confinement, Seal, SessionId, SessionRecord};
use crossdex_setup::codex::Program;
use crossdex_setup::config::Config;
use crossdex_setup::providers::ProviderArguments;
use futures_util::future::join_all;

use super::probes::Finding;
use crate::commands::own_agents;

/// One finding for the machine, and one for each agent that is installed.
pub(super) async fn findings(flags: &ProviderArguments, config: &Config) -> Result<Vec<Finding>> {
    let roster = own_agents::roster(flags, config, Vec::new())?;
    let folder = tempfile::tempdir()?;
    let job = SessionRecord {
        workspace: folder.path().canonicalize()?,
        confinement: Confinement::Sealed(Box::default()),
        ..SessionRecord::default()
    };
    let of_the_machine = of_the_machine(&roster, &job).await?;
    if !matches!(of_the_machine, Finding::Good(_)) {
        return Ok(vec![of_the_machine]);
    }
    // One that runs through npx would have to be fetched first.
    let has_codex = Program::codex().is_ok_and(|codex| codex.arguments.is_empty());
    let mut installed = roster.all();
    installed.retain(|known| {
        known.spec.launcher.check_installed(None).is_ok()
            && (has_codex || known.spec.name != "codex")
    });
    let mut findings = join_all(
        installed
            .iter()
            .map(|known| of_an_agent(known, job.clone())),
    )
    .await;
    findings.insert(0, of_the_machine);
    Ok(findings)
}

async fn of_the_machine(roster: &Roster, job: &SessionRecord) -> Result<Finding> {
    let launcher = &roster.find(None)?.spec.launcher;
    let job = SessionRecord {
        confinement: launcher.confinement(Purpose::of(job, None)),
        ..job.clone()
    };
    let support = match launcher.try_seal(&job).await {
        Ok(support) => support,
        Err(NoSeal::Tolerated(reason)) => {
            return Ok(Finding::Warning(format!(
                "jobs run with no seal, since {reason}"
            )));
        }
        Err(NoSeal::Refused(reason) | NoSeal::Insisted(reason)) => {
            return Ok(Finding::Warning(format!(
                "no job will start, since {reason}"
            )));
        }
    };
    let mut words = vec!["it can be made"];
    if support.layering.is_none() {
        words.push("package caches can only be read, as no layer can be mounted over them");
    }
    if !support.can_nest {
        words.push("Codex can make no sandbox of its own inside, and does without");
    }
    if !crossdex_seal::veil::is_possible().await {
        words.push("the files with keys cannot be hidden from agents that are not sealed");
    }
    Ok(Finding::Good(words.join("; ")))
}

/// Starts the agent in a seal that reaches no host.
async fn of_an_agent(known: &KnownAgent, mut job: SessionRecord) -> Finding {
    let launcher = &known.spec.launcher;
    let name = &known.spec.name;
    job.session_id = SessionId::new_v4();
    let mut seal = launcher
        .confinement(Purpose::of(&job, None))
        .seal()
        .cloned()
        .unwrap_or_default();
    seal.of_the_host.hosts.clear();
    job.confinement = Confinement::Sealed(Box::new(Seal {
        home: Some(job.session_id),
        ..seal
    }));
    let greeted = known.greet(&job).await;
    let _ = launcher.leave_home(&job);
    match greeted {
        Ok(()) => Finding::Good(format!("{name} starts in it")),
        Err(reason) => Finding::Warning(format!(
            "{name} does not start in it; if it lacks a file, add that folder to `read` under [sandbox]: {reason:.400}"
        )),
    }
}
