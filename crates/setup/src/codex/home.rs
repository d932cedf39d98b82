//! The private, lasting `CODEX_HOME`. Sharing the user's own would change their model and mix up
//! their threads.

use std::ffi::OsString;
use std::fs::{self, File};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use toml::{Table, Value};

use super::settings::{carried_over, merge, with_defaults};
use super::threads;
use crate::agent_settings::AgentSettings;
use crate::config::read_toml;
use crate::home::{create_private_folder, open_lock, write_private};
use crate::variables::variable;

/// Codex only reads these, except the last: MCP logins, whose refreshed tokens must stay good for
/// plain Codex too.
const LINKED: [&str; 7] = [
    "AGENTS.md",
    "AGENTS.override.md",
    "agents",
    "prompts",
    "themes",
    "hooks.json",
    ".credentials.json",
];
const OF_RUNS: &str = "codex";
const OF_SESSIONS: &str = "codex-sessions";
const COPIED_RULES: &str = "user-";

/// A `CODEX_HOME` of ours, filled from the user's own.
pub struct CodexHome {
    pub path: PathBuf,
    user: PathBuf,
    /// The home of `run`, if this one only links to its files.
    shared: Option<PathBuf>,
    pub settings: Table,
}

impl CodexHome {
    /// For `crossdex run`.
    pub fn for_run(state: &Path) -> Result<Self> {
        Self::prepare(state, OF_RUNS)
    }

    /// It has the settings of `run`, and threads of its own: a turn that a run added to one would
    /// be in no session's log.
    pub fn for_sessions(state: &Path) -> Result<Self> {
        let shared = Self::for_run(state)?;
        let path = state.join(OF_SESSIONS);
        let _turn = take_turn(state, OF_SESSIONS)?;
        link(
            &shared.path,
            &path,
            LINKED
                .iter()
                .chain(&["config.toml", "rules"])
                .map(OsString::from)
                .collect(),
        )?;
        link_skills(&shared.path, &path)?;
        Ok(Self {
            path,
            shared: Some(shared.path.clone()),
            ..shared
        })
    }

    /// Moves the sessions' threads out from among those of `run`, where store 1 had them. It happens once.
    pub fn move_sessions_out(state: &Path) -> Result<()> {
        let _turn = take_turn(state, OF_SESSIONS)?;
        let from = state.join(OF_RUNS);
        let to = state.join(OF_SESSIONS);
        threads::move_hosted(&from, &to)
            .with_context(|| format!("cannot move the sessions' threads to {}", to.display()))
    }

    /// Set up once. From then on the agent can write it, so nothing in it is read, and no link in
    /// it followed.
    pub fn for_sandbox(folder: &Path) -> Result<Self> {
        let path = folder.join("codex");
        // It is written last, and no seal shows it.
        let base = folder.join("codex-base.toml");
        if !base.exists() {
            let staged = tempfile::tempdir_in(folder)?;
            let home = Self::prepare(staged.path(), "codex")?.path;
            let files = names(&home).map(|name| home.join(name));
            for file in files.filter(|file| file.to_string_lossy().ends_with("config.toml")) {
                let settings = AgentSettings::read(&file).map(|settings| settings.text(false));
                write_private(&file, settings.unwrap_or_default().as_bytes())?;
            }
            // Another start may have been quicker.
            let _ = fs::rename(home, &path);
            write_private(&base, b"")?;
        }
        Ok(Self {
            path,
            user: Self::users()?,
            shared: None,
            settings: Table::new(),
        })
    }

    /// For a TUI that only shows a session. It needs no login.
    pub fn for_tui(state: &Path) -> Result<Self> {
        Self::prepare(state, "codex-tui")
    }

    /// Whether the user has told Codex, plain or under `run`, to trust this folder.
    pub fn is_trusted(state: &Path, folder: &Path) -> bool {
        let level_in = |home: PathBuf| {
            let settings: Table = read_toml(&home.join("config.toml")).ok()??;
            let is_meant = |path: &str| {
                Path::new(path)
                    .canonicalize()
                    .is_ok_and(|path| path == folder)
            };
            let (_, project) = settings
                .get("projects")?
                .as_table()?
                .iter()
                .find(|(path, _)| is_meant(path))?;
            Some(project.get("trust_level")?.as_str()? == "trusted")
        };
        Self::users()
            .into_iter()
            .chain([state.join(OF_RUNS)])
            .find_map(level_in)
            == Some(true)
    }

    /// The one that plain Codex uses.
    pub fn users() -> Result<PathBuf> {
        let user = variable("CODEX_HOME")
            .map(PathBuf::from)
            .or_else(|| Some(dirs::home_dir()?.join(".codex")));
        Ok(std::path::absolute(
            user.context("there is no home folder; set CODEX_HOME")?,
        )?)
    }

    fn prepare(state: &Path, name: &str) -> Result<Self> {
        let path = state.join(name);
        let mut home = Self {
            user: Self::users()?,
            shared: None,
            path,
            settings: Table::new(),
        };
        create_private_folder(&home.path)?;
        let _turn = take_turn(state, name)?;
        home.settings = read_toml(&home.path.join("config.toml"))?.unwrap_or_default();
        // Inside a run or a session, CODEX_HOME is one of ours already.
        let is_the_users = |own: &PathBuf| {
            own.canonicalize()
                .is_ok_and(|own| fs::canonicalize(&home.user).is_ok_and(|user| user == own))
        };
        if ![home.path.clone(), state.join(OF_SESSIONS)]
            .iter()
            .any(is_the_users)
        {
            home.carry_settings_over(&state.join(format!("{name}-base.toml")))?;
            home.carry_files_over().with_context(|| {
                format!(
                    "cannot carry {} over to {}",
                    home.user.display(),
                    home.path.display()
                )
            })?;
        }
        Ok(home)
    }

    /// This home and those that it links to, the user's own first.
    pub fn chain(&self) -> Vec<&Path> {
        [&self.user]
            .into_iter()
            .chain(&self.shared)
            .chain([&self.path])
            .map(PathBuf::as_path)
            .collect()
    }

    /// The model that plain Codex starts on.
    pub fn users_model(&self) -> Option<String> {
        let own: Table = read_toml(&self.user.join("config.toml")).ok()??;
        Some(own.get("model")?.as_str()?.to_owned())
    }

    /// The last choice in Codex's `/model`.
    pub fn picked_model(&self) -> Option<String> {
        self.settings
            .get("model")
            .and_then(Value::as_str)
            .map(str::to_owned)
    }

    /// The variables in the user's `.env`, which Codex would load for itself.
    pub fn dotenv(&self) -> impl Iterator<Item = (String, String)> {
        dotenvy::from_path_iter(self.user.join(".env"))
            .into_iter()
            .flatten()
            .map_while(Result::ok)
            .filter(|(name, _)| !name.starts_with("CODEX_"))
    }

    fn carry_settings_over(&mut self, base_file: &Path) -> Result<()> {
        let user = with_defaults(&carried_over(
            read_toml(&self.user.join("config.toml"))?.unwrap_or_default(),
            &self.user,
        ));
        let base = read_toml(base_file)?.unwrap_or_default();
        let merged = merge(&base, &user, &self.settings);
        // Another run's Codex may be saving a setting, so the file is touched only when it must be.
        if merged != self.settings || base != user {
            write_private(
                &self.path.join("config.toml"),
                toml::to_string(&merged)?.as_bytes(),
            )?;
            write_private(base_file, toml::to_string(&user)?.as_bytes())?;
        }
        self.settings = merged;
        Ok(())
    }

    fn carry_files_over(&self) -> Result<()> {
        link(&self.user, &self.path, LINKED.map(OsString::from).into())?;
        link_skills(&self.user, &self.path)?;

        // Copies, because Codex appends to `default.rules` and saves `/model` to the profile in
        // use.
        let user_rules = self.user.join("rules");
        let rules = self.path.join("rules");
        create_private_folder(&rules)?;
        let was_removed = |copy: &OsString| {
            copy.to_string_lossy()
                .strip_prefix(COPIED_RULES)
                .is_some_and(|name| !user_rules.join(name).exists())
        };
        names(&rules)
            .filter(was_removed)
            .try_for_each(|copy| fs::remove_file(rules.join(copy)))?;
        for name in names(&user_rules).filter(|name| user_rules.join(name).is_file()) {
            write_private(
                &rules.join(format!("{COPIED_RULES}{}", name.display())),
                &fs::read(user_rules.join(name))?,
            )?;
        }
        let is_profile = |name: &OsString| name.to_string_lossy().ends_with(".config.toml");
        let stale =
            names(&self.path).filter(|name| is_profile(name) && !self.user.join(name).exists());
        stale
            .map(|name| self.path.join(name))
            .try_for_each(fs::remove_file)?;
        for name in names(&self.user).filter(is_profile) {
            let profile = carried_over(
                read_toml(&self.user.join(&name))?.unwrap_or_default(),
                &self.user,
            );
            write_private(&self.path.join(name), toml::to_string(&profile)?.as_bytes())?;
        }
        Ok(())
    }
}

fn take_turn(state: &Path, home: &str) -> Result<File> {
    let lock = open_lock(&state.join(format!("{home}.lock")))?;
    Ok(lock.lock().map(|()| lock)?)
}

/// Codex rewrites `skills/.system`, so the folder itself cannot be shared.
fn link_skills(from: &Path, to: &Path) -> Result<()> {
    let skills = names(&from.join("skills")).filter(|name| name != ".system");
    link(&from.join("skills"), &to.join("skills"), skills.collect())
}

fn names(folder: &Path) -> impl Iterator<Item = OsString> + use<> {
    fs::read_dir(folder)
        .into_iter()
        .flatten()
        .flatten()
        .map(|entry| entry.file_name())
}

/// Makes the links in `to` exactly those of `wanted` that exist in `from`. Real files in `to` are
/// left alone.
fn link(from: &Path, to: &Path, wanted: Vec<OsString>) -> Result<()> {
    create_private_folder(to)?;
    for name in names(to) {
        let is_ours = |target: &PathBuf| target.file_name() == Some(&name) && target.is_absolute();
        if fs::read_link(to.join(&name))
            .ok()
            .filter(is_ours)
            .is_some_and(|target| target != from.join(&name) || !target.exists())
        {
            fs::remove_file(to.join(name))?;
        }
    }
    for name in wanted
        .iter()
        .filter(|name| from.join(name).exists() && to.join(name).symlink_metadata().is_err())
    {
        std::os::unix::fs::symlink(from.join(name), to.join(name))?;
    }
    Ok(())
}
