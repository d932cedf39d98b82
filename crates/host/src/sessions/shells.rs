//! The variables that local commands lend to the sessions which they drive. They are never stored.

use std::collections::{BTreeSet, HashMap};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use crossdex_session::{Lender, SessionId, ShellVariables, Variables};

/// Starts of the names that tell one terminal or prompt from the next. A change in these is not
/// worth a restart.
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
pub(crate) struct Shells(Mutex<HashMap<SessionId, Lent>>);

#[derive(Clone, Default)]
struct Lent {
    /// Those that the next run gets.
    current: Option<Arc<Variables>>,
    of_the_tui: Option<Arc<Variables>>,
}

impl Shells {
    fn lent(&self) -> MutexGuard<'_, HashMap<SessionId, Lent>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The variables that the session's next run gets.
    pub fn of(&self, id: SessionId) -> Option<Arc<Variables>> {
        self.lent().get(&id)?.current.clone()
    }

    /// Notes the variables that a local command has lent.
    pub fn lend(&self, id: SessionId, loan: ShellVariables) {
        let mut all = self.lent();
        let variables = Arc::new(loan.variables);
        let lent = all.entry(id).or_default();
        match loan.lender {
            Lender::Command => lent.current = Some(variables),
            // Attaching is not driving.
            Lender::Tui => {
                lent.current.get_or_insert_with(|| variables.clone());
                lent.of_the_tui = Some(variables);
            }
        }
    }

    /// Puts the TUI's variables back in use, since the input was typed there.
    pub fn return_to_the_tui(&self, id: SessionId) {
        if let Some(lent) = self
            .lent()
            .get_mut(&id)
            .filter(|lent| lent.of_the_tui.is_some())
        {
            lent.current = lent.of_the_tui.clone();
        }
    }

    /// Puts the earlier variables back, after the input that brought others was refused.
    pub fn go_back_to(&self, id: SessionId, variables: Option<&Variables>) {
        self.lent().entry(id).or_default().current = variables.cloned().map(Arc::new);
    }

    /// Gives a new session those of the one that it was made from.
    pub fn pass_on(&self, from: SessionId, to: SessionId) {
        let mut all = self.lent();
        if let Some(lent) = all.get(&from).cloned() {
            all.insert(to, lent);
        }
    }

    /// Drops those of a deleted session.
    pub fn forget(&self, id: SessionId) {
        self.lent().remove(&id);
    }
}

/// The names of those that keep an agent which was started with one set from standing in for one
/// started with the other.
pub(crate) fn differences(one: Option<&Variables>, other: Option<&Variables>) -> BTreeSet<String> {
    let value = |set: Option<&Variables>, name| set.and_then(|set| set.get(name)).cloned();
    let matters =
        |name: &String| name != "_" && !OF_THE_TERMINAL.iter().any(|start| name.starts_with(start));
    let names = one.into_iter().chain(other).flat_map(Variables::keys);
    let changed = names.filter(|name| value(one, *name) != value(other, *name));
    changed
        .map(|name| name.to_string_lossy().into_owned())
        .filter(matters)
        .collect()
}
