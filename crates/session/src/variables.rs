//! The environment that a local command lends to a session.

use std::collections::HashMap;
use std::ffi::OsString;

use serde::{Deserialize, Serialize};

/// A process's environment.
pub type Variables = HashMap<OsString, OsString>;

/// What kind of local command lends its variables.
#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Lender {
    /// It is about to drive the session.
    #[default]
    Command,
    /// Its variables come back into force with each message that is typed in it.
    Tui,
}

/// A shell's variables, as a local command lends them to a session.
#[derive(Clone, Serialize, Deserialize)]
pub struct ShellVariables {
    #[serde(with = "as_pairs")]
    pub variables: Variables,
    #[serde(default)]
    pub lender: Lender,
}

/// JSON's keys are text, and a variable may be any bytes.
mod as_pairs {
    use super::{Deserialize, OsString, Variables};

    /// Writes them as a list of pairs.
    pub fn serialize<S: serde::Serializer>(
        variables: &Variables,
        serializer: S,
    ) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(variables)
    }

    /// Reads such a list.
    pub fn deserialize<'de, D: serde::Deserializer<'de>>(
        deserializer: D,
    ) -> Result<Variables, D::Error> {
        Ok(Vec::<(OsString, OsString)>::deserialize(deserializer)?
            .into_iter()
            .collect())
    }
}
