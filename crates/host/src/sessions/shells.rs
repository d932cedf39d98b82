//! The variables that local commands lend to the sessions which they drive. They are never stored.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use crossdex_session::{Loan, SessionId, Variables};

/// Starts of the names that tell one terminal or prompt from the next. A change in these is not worth a restart.
const OF_THE_TERMINAL: [&str; 24] = [
    "PWD",
    "OLDPWD",
    "SHLVL",
    "COLUMNS",
    "LINES",
    "COLORTERM",
    "TERM",
    "TMUX",
    "STY",
    "WINDOW",
    "ZELLIJ",
    "KITTY_",
    "ITERM_",
    "WEZTERM_",
    "ALACRITTY_",
    "KONSOLE_",
    "GNOME_TERMINAL_",
    "WT_",
    "VTE_",
    "SSH_TTY",
    "SSH_CLIENT",
    "SSH_CONNECTION",
    "GPG_TTY",
    "XDG_SESSION_",
];

#[derive(Default)]
pub(crate) struct Shells(Mutex<HashMap<SessionId, Arc<Variables>>>);

impl Shells {
    fn lent(&self) -> MutexGuard<'_, HashMap<SessionId, Arc<Variables>>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn of(&self, id: SessionId) -> Option<Arc<Variables>> {
        self.lent().get(&id).cloned()
    }

    pub fn lend(&self, id: SessionId, loan: Loan) {
        let mut lent = self.lent();
        if !(loan.unless_it_has_any && lent.contains_key(&id)) {
            lent.insert(id, Arc::new(loan.variables));
        }
    }

    pub fn pass_on(&self, from: SessionId, to: SessionId) {
        if let Some(variables) = self.of(from) {
            self.lent().insert(to, variables);
        }
    }

    pub fn forget(&self, id: SessionId) {
        self.lent().remove(&id);
    }
}

/// Whether an agent that was started with one set may stand in for one started with the other.
pub(crate) fn are_alike(one: Option<&Variables>, other: Option<&Variables>) -> bool {
    let (Some(one), Some(other)) = (one, other) else { return one.is_none() && other.is_none() };
    let matters = |name: &&std::ffi::OsString| {
        *name != "_" && !OF_THE_TERMINAL.iter().any(|start| name.as_encoded_bytes().starts_with(start.as_bytes()))
    };
    one.keys().chain(other.keys()).filter(matters).all(|name| one.get(name) == other.get(name))
}
