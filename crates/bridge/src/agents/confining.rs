//! Puts a session's agent, or one of its commands, in the session's seal or behind its veil.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use crossdex_agent::{Purpose, Role};
use crossdex_seal::variables::without_logins;
use crossdex_seal::{
    Ceilings, Confined, Gate, Network, Plan, Support, View, toolchains, variables, veil,
};
use crossdex_session::{Confinement, Openings, Seal, SessionRecord, Variables};
use crossdex_setup::secrets;
use crossdex_work::{GitView, PROJECT_FILE};
use tokio::process::Command;

use super::installed::{InstalledAgent, ON_GATEWAY};
use super::sealing::{Located, homes};

/// The program and its purpose, with all that its seal is made from.
struct Sealing<'a> {
    agent: &'a InstalledAgent,
    purpose: Purpose<'a>,
    seal: &'a Seal,
    openings: Openings,
    /// The user's variables, before any was taken out or added.
    users: Variables,
}

impl InstalledAgent {
    /// What holds for the session by the config as it is now.
    pub fn confinement(&self, purpose: Purpose<'_>) -> Confinement {
        let own = purpose.session.map(|session| &session.confinement);
        let mut seal = match own {
            Some(Confinement::Sealed(seal)) => seal.clone(),
            _ if self.config.sandbox => Box::default(),
            _ => return own.cloned().unwrap_or_default(),
        };
        seal.of_the_host = self.openings.clone();
        if self.has_its_login(purpose.session) {
            let users = self.users_variables(purpose);
            let mut login = Openings {
                env: self
                    .config
                    .env
                    .keys()
                    .chain(&self.config.env_vars)
                    .cloned()
                    .collect(),
                ..Openings::default()
            };
            login.env.extend(self.login_variables(purpose));
            seal.of_the_host.add(Openings {
                hosts: self
                    .files(&users)
                    .login_hosts(purpose.model(), |name| login.has_variable(name)),
                ..Openings::default()
            });
        }
        Confinement::Sealed(seal)
    }

    /// Says why the session's seal cannot be made, if it cannot.
    pub async fn try_seal(&self, session: &SessionRecord) -> Result<Support> {
        let support = crossdex_seal::support(&homes::all(&self.machine.state)?).await?;
        let openings = session
            .confinement
            .seal()
            .map(Seal::openings)
            .unwrap_or_default();
        ceilings_of(&openings).check().await?;
        Ok(support)
    }

    /// Refuses a folder that no seal can be given.
    pub fn check_folder(&self, workspace: &Path) -> Result<()> {
        let holds = |path: &PathBuf| {
            path.canonicalize()
                .is_ok_and(|real| real.starts_with(workspace))
        };
        let folder = workspace.display();
        ensure!(
            !self.machine.private_files.iter().any(holds),
            "{folder} holds crossdex's own files; choose a narrower folder"
        );
        ensure!(
            !dirs::home_dir().iter().any(holds),
            "{folder} holds your home folder; choose a narrower one"
        );
        Ok(())
    }

    /// The command as the session's confinement has it. `others` are the workspaces of all sessions.
    pub async fn confine(
        &self,
        mut command: Command,
        purpose: Purpose<'_>,
        role: Role,
        others: &[PathBuf],
    ) -> Result<Confined> {
        let confinement = match purpose.session {
            Some(session) => session.confinement.clone(),
            None => self.confinement(purpose),
        };
        let seal = match &confinement {
            Confinement::Sealed(seal) => seal,
            Confinement::Veiled if self.sandbox.hide_keys && role != Role::Terminal => {
                let files = secrets::files(
                    self.machine.config_file.as_deref(),
                    &self.machine.secrets(None),
                );
                return Ok(veil::around(command, files).await.into());
            }
            Confinement::Veiled | Confinement::Open => return Ok(command.into()),
        };
        let sealing = Sealing {
            agent: self,
            purpose,
            seal,
            openings: seal.openings(),
            users: self.users_variables(purpose),
        };
        let given = variables::of(command.as_std());
        let plan = Plan {
            view: sealing.view(role, &given, others)?,
            network: sealing.network(role),
            ceilings: ceilings_of(&sealing.openings),
            has_terminal: role == Role::Terminal,
        };
        command
            .envs(
                given
                    .get(OsStr::new("PATH"))
                    .map(|path| ("CROSSDEX_PATH", path)),
            )
            // A workspace below the top of its checkout is a mount of its own.
            .env("GIT_DISCOVERY_ACROSS_FILESYSTEM", "1");
        plan.around(&command, purpose.workspace).await
    }
}

fn ceilings_of(openings: &Openings) -> Ceilings {
    Ceilings {
        memory: openings.memory,
        processes: openings.processes,
    }
}

impl Sealing<'_> {
    fn is_a_set_up(&self) -> bool {
        self.purpose
            .session
            .is_some_and(SessionRecord::is_being_set_up)
    }

    fn network(&self, role: Role) -> Network {
        // It comes before any agent, from a project that the user trusts.
        if self.is_a_set_up() {
            return Network::Open;
        }
        let machine = &self.agent.machine;
        let mut gate = Gate::to(self.openings.hosts.clone());
        gate.own_ports.clone_from(&machine.own_ports);
        if role == Role::Agent {
            gate.gateway = machine.private.get().map(|private| private.address);
            gate.unlogged
                .clone_from(&self.agent.preset.seal.unlogged_hosts);
        }
        Network::Closed(Box::new(gate))
    }

    /// `given` are the variables that the program gets.
    fn view(&self, role: Role, given: &Variables, others: &[PathBuf]) -> Result<View> {
        let Purpose {
            session, workspace, ..
        } = self.purpose;
        let machine = &self.agent.machine;
        ensure!(
            workspace.canonicalize().is_ok_and(|real| real == workspace),
            "the session's folder {} is gone, or is now a link",
            workspace.display()
        );
        let own = self.agent.own_folder(self.purpose)?;
        let home = toolchains::expand("~", &self.users).or_else(dirs::home_dir);
        let mut view = View::new(&own, &home.context("there is no home folder; set HOME")?);
        let worktree = session.and_then(|session| session.worktree.as_ref());
        let git = GitView::of(&self.users, workspace, worktree);
        let projects: Vec<_> = [workspace]
            .into_iter()
            .chain(git.checkout.as_deref())
            .collect();
        toolchains::add(&mut view, &self.users, &projects);
        self.add_users_git(&mut view, &git);
        if role == Role::Agent {
            self.add_agent(&mut view, &own, given);
        }
        for (paths, may_write) in [(&self.openings.read, false), (&self.openings.write, true)] {
            paths.iter().for_each(|path| view.grant(path, may_write));
        }
        // After the user's folders, which replace what they hold.
        if let (Role::Agent, Some(private)) = (role, machine.private.get()) {
            for file in private.files_of(session.map(|session| session.session_id)) {
                view.read(&file);
            }
        }
        match session {
            Some(_) => self.add_workspace(&mut view, git)?,
            None => view.stand_in(workspace),
        }
        view.check_cannot_write(&machine.private_files)?;
        for file in &machine.private_files {
            view.hide(file, true);
        }
        for other in others.iter().filter(|other| !other.starts_with(workspace)) {
            view.hide(other, false);
        }
        Ok(view)
    }

    fn add_users_git(&self, view: &mut View, git: &GitView) {
        let usual = toolchains::expand("{XDG_CONFIG_HOME:~/.config}/git/ignore", &self.users);
        let named = git
            .ignored
            .as_deref()
            .map(|file| toolchains::expand(file, &self.users).unwrap_or(file.into()));
        if let Some((usual, ignored)) = usual.as_ref().zip(named.or(usual.clone()))
            && let Ok(text) = std::fs::read(ignored)
        {
            view.text(usual, text);
        }
        let config = view.home().join(".gitconfig");
        view.text(&config, git.users_config.clone());
        if self.is_a_set_up() {
            view.grant(&config, false);
        }
    }

    fn add_workspace(&self, view: &mut View, git: GitView) -> Result<()> {
        let workspace = self.purpose.workspace;
        self.agent.check_folder(workspace)?;
        view.work_in(workspace, !self.seal.is_read_only || self.is_a_set_up());
        if let Some(checkout) = git
            .checkout
            .as_ref()
            .filter(|checkout| *checkout != workspace)
        {
            view.empty(checkout);
        }
        for folder in &git.readable {
            view.read(folder);
        }
        let worktree = self
            .purpose
            .session
            .and_then(|session| session.worktree.as_ref());
        if let Some(worktree) =
            worktree.filter(|worktree| toolchains::may_lead_to(&self.users, &worktree.repository))
        {
            view.mirror(&worktree.repository, &worktree.root);
        }
        if let Some(worktree) = worktree.filter(|_| self.is_a_set_up()) {
            // It may clone submodules.
            view.write(&worktree.common_dir);
            view.write(&worktree.git_dir);
            return Ok(());
        }
        // The next job's seal is read from it.
        let project_file = workspace.join(PROJECT_FILE);
        if worktree.is_none() && !project_file.is_symlink() {
            view.read(&project_file);
        }
        for folder in &git.hidden {
            view.hide(folder, true);
        }
        for folder in &git.scratch {
            view.layer(folder);
        }
        if let Some((file, bytes)) = git.index {
            view.text(&file, bytes);
        }
        for (file, text) in &git.configs {
            view.text(file, without_logins(text));
        }
        Ok(())
    }

    fn add_agent(&self, view: &mut View, own: &Path, given: &Variables) {
        let agent = self.agent;
        let session = self.purpose.session;
        if let Ok(program) = agent.program(self.purpose.lent) {
            let scripts = program
                .arguments
                .iter()
                .map(Path::new)
                .filter(|script| script.is_absolute() && script.is_file());
            for file in [&*program.path].into_iter().chain(scripts) {
                toolchains::add_program(view, file);
            }
        }
        for folder in ["codex", ON_GATEWAY].map(|name| own.join(name)) {
            if folder.exists() {
                view.keep(&folder);
            }
        }
        let users = agent.files(&self.users);
        let Some(folder) = (Located {
            variables: given,
            ..users
        })
        .folder() else {
            return;
        };
        users.add_shared(view);
        if users.folder().as_ref() == Some(&folder) {
            users.add_settings(view, !session.is_some_and(SessionRecord::is_on_gateway));
        }
        if agent.has_its_login(session) {
            users.add_login(view);
        }
        users.add_instructions(view, &folder, &self.note());
    }

    /// What the agent is told of its seal. Many programs show only the status of a refused connection.
    fn note(&self) -> String {
        let hosts: Vec<_> = self
            .openings
            .hosts
            .iter()
            .map(ToString::to_string)
            .collect();
        let network = match &hosts[..] {
            [] => "There is no network, so use the package caches offline".to_owned(),
            hosts => format!("The network is closed, but for {}", hosts.join(", ")),
        };
        format!(
            "You work in a sandbox, and no approval gets a command out of it. {network}. \
             A 403 from the proxy is its refusal: if you need that host, say so, and the user can add `--allow-host HOST`."
        )
    }
}
