//! What a job was given. It is a file beside the session's checkpoints, since a record must stay small.

use std::collections::BTreeMap;
use std::ffi::OsStr;

use crossdex_seal::variables::narrow;
use crossdex_session::{Result, SessionRecord, Variables};
use crossdex_work::Work;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::sessions::node::Node;

const FILE: &str = "order";
/// It names a program, and no secret.
const CODEX: &str = "CROSSDEX_CODEX";

/// A job's task, and what may be kept of the shell that gave it.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Order {
    pub prompt: String,
    pub images: Vec<String>,
    /// The name of the sender's token.
    pub by: Option<String>,
    /// The variables that describe the user and the toolchains.
    variables: BTreeMap<String, String>,
    /// Digests of the others, which may be secret.
    others: Vec<String>,
}

/// Those of a shell's variables that say which programs it uses.
pub(crate) fn of_its_programs(mut variables: Variables) -> Variables {
    narrow(&mut variables, |name| name == CODEX);
    variables
}

fn digest(session: &SessionRecord, name: &OsStr, value: &OsStr) -> String {
    let parts = [
        session.session_id.as_bytes(),
        name.as_encoded_bytes(),
        b"=",
        value.as_encoded_bytes(),
    ];
    format!("{:.32x}", Sha256::digest(parts.concat()))
}

impl Order {
    /// Stores it, with what may be kept of the session's variables.
    pub async fn write(mut self, node: &Node, session: &SessionRecord) -> Result<()> {
        if let Some(all) = node.shells.of(session.session_id) {
            self.others = all
                .iter()
                .map(|(name, value)| digest(session, name, value))
                .collect();
            let kept = of_its_programs((*all).clone()).into_iter();
            self.variables = kept
                .filter_map(|(name, value)| name.into_string().ok().zip(value.into_string().ok()))
                .collect();
        }
        node.on_work(session, move |work| work.write_json(FILE, &self))
            .await
    }

    /// `None` for a session that was not made as a job.
    pub async fn read(node: &Node, session: &SessionRecord) -> Option<Self> {
        let read = |work: &Work| work.read_json(FILE);
        node.on_work(session, read).await.ok()?
    }

    /// The shell's variables for a host that has started since: those that were kept, and each other that
    /// this host has with the same value.
    pub fn variables(&self, session: &SessionRecord) -> Option<Variables> {
        let mut variables: Variables = self
            .variables
            .iter()
            .map(|(name, value)| (name.into(), value.into()))
            .collect();
        variables.extend(
            std::env::vars_os()
                .filter(|(name, value)| self.others.contains(&digest(session, name, value))),
        );
        (!self.others.is_empty()).then_some(variables)
    }
}
