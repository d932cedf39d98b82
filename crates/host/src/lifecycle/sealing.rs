//! Giving a new session its seal, or refusing a session whose seal cannot be made.

use crossdex_agent::{KnownAgent, NoSeal, Purpose};
use crossdex_session::{
    Activity, Confinement, Error, HostRule, NewSession, Openings, Origin, Place, Result,
    SessionRecord, hint,
};
use crossdex_work::{PROJECT_FILE, openings_of_project};
use serde_json::json;

use super::{Lifecycle, invalid};
use crate::sessions::node::blocking;

const AT_YOUR_RISK: &str =
    "to run with no seal, at your own risk, add --sandbox danger-full-access";

impl Lifecycle {
    /// Completes the seal of a new session, if it is to have one. Gives what its maker should know.
    pub(super) async fn settle_seal(
        &self,
        known: &KnownAgent,
        session: &mut SessionRecord,
        spec: &NewSession,
    ) -> Result<Vec<String>> {
        let launcher = &known.spec.launcher;
        let lent = self.node.shells.of(session.session_id);
        let mut confinement = launcher.confinement(Purpose::of(session, lent.as_deref()));
        let Confinement::Sealed(seal) = &mut confinement else {
            return Ok(Vec::new());
        };
        let mut warnings = Vec::new();
        if !matches!(session.origin, Origin::Fork(_)) {
            seal.home = Some(uuid::Uuid::new_v4());
        }
        if session.origin == Origin::Fresh {
            seal.own
                .add(self.openings_of_project(session, &mut warnings)?);
        }
        // What the job wrote there would otherwise stay in its own home.
        for folder in seal.openings().write.iter().filter(|path| !path.exists()) {
            let _ = std::fs::create_dir_all(folder);
        }
        warnings.extend(loose_ends(&seal.openings()));
        session.confinement = confinement;

        let has_a_mode_to_keep = spec.settings.sandbox.is_some() && !known.abilities().has_policies;
        let is_asked_for = spec.allow_hosts.is_some() || has_a_mode_to_keep;
        let support = match launcher.try_seal(session).await {
            Ok(support) => support,
            Err(NoSeal::Insisted(reason)) => {
                return invalid(format!("it cannot be sealed: {reason}"));
            }
            Err(NoSeal::Tolerated(reason)) if session.is_left_alone && !is_asked_for => {
                session.confinement = Confinement::Veiled;
                return Ok(vec![format!("it is not sealed, since {reason}")]);
            }
            Err(NoSeal::Tolerated(reason) | NoSeal::Refused(reason)) => {
                return invalid(format!(
                    "it cannot be sealed: {reason}{}",
                    hint(AT_YOUR_RISK)
                ));
            }
        };
        if spec.worktree.is_none() {
            let refusal = |reason| {
                Error::Invalid(format!(
                    "it cannot be sealed: {reason}{}",
                    hint(AT_YOUR_RISK)
                ))
            };
            launcher.check_folder(&session.workspace).map_err(refusal)?;
        }
        let own_mode = session.settings.sandbox_mode();
        if let Confinement::Sealed(seal) = &mut session.confinement
            && known.abilities().has_policies
            && !support.can_nest
        {
            // The agent can make no sandbox in here, so the seal does that work too.
            seal.is_read_only |= own_mode == Some("read-only");
            session.settings.sandbox =
                Some(json!({ "type": "externalSandbox", "networkAccess": "enabled" }));
            session.settings.permission_profile = None;
        }
        Ok(warnings)
    }

    /// Gives a record between turns the seal that its next command would have, since the config may have changed.
    pub(crate) fn show_next_seal(&self, session: &mut SessionRecord) {
        if session.is_sealed()
            && session.activity == Activity::Idle
            && let Ok(known) = self.agents.find(Some(&session.agent))
        {
            let lent = self.node.shells.of(session.session_id);
            session.confinement = known
                .spec
                .launcher
                .confinement(Purpose::of(session, lent.as_deref()));
        }
    }

    fn openings_of_project(
        &self,
        session: &SessionRecord,
        warnings: &mut Vec<String>,
    ) -> Result<Openings> {
        let (project, openings) = openings_of_project(&session.workspace)?;
        if openings == Openings::default() || (self.is_trusted)(project) {
            return Ok(openings);
        }
        let reason = crossdex_work::not_trusted(project);
        warnings.push(format!(
            "[sandbox] in {PROJECT_FILE} is not used, since {reason}"
        ));
        Ok(Openings::default())
    }

    /// Notes that a new session has the home of its seal, which it may share with its parent.
    pub(super) fn keep_home(&self, session: &SessionRecord) -> Result<()> {
        match session.confinement.seal() {
            Some(_) => self
                .agents
                .find(Some(&session.agent))?
                .spec
                .launcher
                .keep_home(session)
                .map_err(Error::Unavailable),
            None => Ok(()),
        }
    }

    /// Deletes that home, unless another session has it too.
    pub(super) async fn leave_home(&self, session: &SessionRecord) -> Result<()> {
        // Any agent's launcher will do, and the session's own may be gone.
        let known = self.agents.find(None)?;
        let session = session.clone();
        blocking(move || {
            known
                .spec
                .launcher
                .leave_home(&session)
                .map_err(Error::Conflict)
        })
        .await
    }
}

/// Words for each opening that will not do what its user may think.
fn loose_ends(openings: &Openings) -> Vec<String> {
    let is_misleading = |rule: &&HostRule| match &rule.place {
        Place::Name(name) => name == "localhost",
        Place::Address(address) => address.is_loopback() && rule.port.is_none(),
        Place::Below(_) | Place::Anywhere => false,
    };
    let hosts = openings.hosts.iter().filter(is_misleading).map(|rule| {
        let port = rule.port.unwrap_or(5432);
        format!("in a seal, {rule} is the job's own; to reach a port of this machine, allow its address and port, as in 127.0.0.1:{port}")
    });
    let missing = openings
        .read
        .iter()
        .chain(&openings.write)
        .filter(|path| !path.exists());
    hosts
        .chain(missing.map(|path| {
            format!(
                "the seal cannot show {}, which does not exist",
                path.display()
            )
        }))
        .collect()
}
