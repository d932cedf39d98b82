//! `crossdex service`: the background host as a service of the user's, under systemd or launchd.

use std::path::PathBuf;
use std::process::{Command, ExitCode};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use crossdex_setup::config::Config;
use crossdex_setup::variables::variable;
use crossdex_setup::{home, presence, tell};

use super::stop;
use crate::cli::ServiceCommand;
use crate::client::local::{POLL, find};
use crate::client::own_host;
use crate::output::{print, write_exactly};

const NAME: &str = "crossdex";
const TIME_TO_START: Duration = Duration::from_secs(30);
/// They say where programs and settings are. None is a secret, since the service's file is none.
const VARIABLES: [&str; 9] = [
    "PATH",
    "LANG",
    home::VARIABLE,
    "CROSSDEX_CODEX",
    "CODEX_HOME",
    "XDG_CONFIG_HOME",
    "XDG_DATA_HOME",
    "XDG_STATE_HOME",
    "XDG_CACHE_HOME",
];

/// What runs a user's services here.
#[derive(Clone, Copy, PartialEq)]
enum Manager {
    Systemd,
    Launchd,
}

const MANAGER: Manager = if cfg!(target_os = "macos") {
    Manager::Launchd
} else {
    Manager::Systemd
};

impl Manager {
    fn file(self) -> Result<PathBuf> {
        let file = match self {
            Self::Systemd => {
                dirs::config_dir().map(|folder| folder.join(format!("systemd/user/{NAME}.service")))
            }
            Self::Launchd => dirs::home_dir()
                .map(|folder| folder.join(format!("Library/LaunchAgents/{NAME}.plist"))),
        };
        file.context("there is no home folder; set HOME")
    }

    fn text(self, program: &str, variables: &[(&str, String)]) -> String {
        match self {
            Self::Systemd => unit(program, variables),
            Self::Launchd => property_list(program, variables),
        }
    }

    /// Refuses unless it is there, and answers.
    fn check(self) -> Result<()> {
        match self {
            Self::Systemd => run(&["systemctl", "--user", "daemon-reload"]),
            Self::Launchd => run(&["launchctl", "print-disabled", &domain()]),
        }
    }

    fn start(self) -> Result<()> {
        match self {
            Self::Systemd => self
                .check()
                .and_then(|()| run(&["systemctl", "--user", "enable", "--now", NAME])),
            Self::Launchd => run(&[
                "launchctl",
                "bootstrap",
                &domain(),
                &self.file()?.to_string_lossy(),
            ]),
        }
    }

    fn stop(self) -> Result<()> {
        match self {
            Self::Systemd => run(&["systemctl", "--user", "disable", "--now", NAME]),
            Self::Launchd => run(&["launchctl", "bootout", &format!("{}/{NAME}", domain())]),
        }
    }
}

fn domain() -> String {
    format!("gui/{}", rustix::process::getuid().as_raw())
}

fn run(words: &[&str]) -> Result<()> {
    let ran = Command::new(words[0]).args(&words[1..]).output();
    let ran = ran.with_context(|| format!("cannot run {}", words[0]))?;
    let said = String::from_utf8_lossy(&ran.stderr);
    ensure!(
        ran.status.success(),
        "`{}` failed: {}",
        words.join(" "),
        said.trim()
    );
    Ok(())
}

fn unit(program: &str, variables: &[(&str, String)]) -> String {
    let quoted = |text: &str| {
        let text = text
            .replace('\\', "\\\\")
            .replace('"', "\\\"")
            .replace('\n', "\\n");
        format!("\"{}\"", text.replace('%', "%%"))
    };
    let variables = variables
        .iter()
        .map(|(name, value)| format!("Environment={}\n", quoted(&format!("{name}={value}"))));
    format!(
        "[Unit]\nDescription=The crossdex host\n\n[Service]\nExecStart={} serve --background\n{}\
         Restart=on-failure\nRestartSec=5\nKillMode=mixed\n\n[Install]\nWantedBy=default.target\n",
        quoted(program),
        String::from_iter(variables)
    )
}

fn property_list(program: &str, variables: &[(&str, String)]) -> String {
    let string = |text: &str| {
        format!(
            "<string>{}</string>",
            text.replace('&', "&amp;").replace('<', "&lt;")
        )
    };
    let variables = variables
        .iter()
        .map(|(name, value)| format!("<key>{name}</key>{}\n", string(value)));
    format!(
        "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<plist version=\"1.0\"><dict>\n<key>Label</key>{}\n\
         <key>ProgramArguments</key><array>{}</array>\n<key>EnvironmentVariables</key><dict>\n{}</dict>\n\
         <key>RunAtLoad</key><true/>\n<key>KeepAlive</key><dict><key>SuccessfulExit</key><false/></dict>\n</dict></plist>\n",
        string(NAME),
        [program, "serve", "--background"].map(string).concat(),
        String::from_iter(variables)
    )
}

/// Whether the service's file is there.
pub fn is_installed() -> bool {
    MANAGER.file().is_ok_and(|file| file.exists())
}

fn own_text() -> Result<String> {
    let program = std::env::current_exe()?;
    let program = program
        .to_str()
        .context("the path of this program is not UTF-8")?;
    let mut variables = Vec::new();
    for name in VARIABLES {
        variables.extend(match variable(name) {
            Some(_) if name == home::VARIABLE => Some((name, home::state()?.display().to_string())),
            value => value.map(|value| (name, value)),
        });
    }
    Ok(MANAGER.text(program, &variables))
}

/// Runs one of the commands under `service`.
pub async fn service(command: ServiceCommand) -> Result<ExitCode> {
    match command {
        ServiceCommand::Install { print: true } => write_exactly(&own_text()?),
        ServiceCommand::Install { print: false } => install().await,
        ServiceCommand::Remove if !is_installed() => print("The service is not installed."),
        ServiceCommand::Remove => {
            MANAGER.stop()?;
            std::fs::remove_file(MANAGER.file()?)?;
            print("The service has stopped, and is removed. Your sessions and triggers are kept.")
        }
    }
    .map(|()| ExitCode::SUCCESS)
}

async fn install() -> Result<()> {
    // A host that could not start again must not be stopped.
    Config::load(None)?;
    ensure!(
        variable("CROSSDEX_STORE").is_none(),
        "the service would not have CROSSDEX_STORE, and so would open another store; put `store` in the config file"
    );
    ensure!(
        variable("CROSSDEX_TOKEN").is_none(),
        "the service would not have CROSSDEX_TOKEN, and so would refuse this shell's commands; unset it"
    );
    MANAGER
        .check()
        .context("nothing was installed; `crossdex serve` can run under any other supervisor")?;
    let state = home::state()?;
    if let Some(note) = find(&state).await? {
        stop::end_to_replace(&note, false).await?;
    }
    if is_installed() {
        let _ = MANAGER.stop();
    }
    let file = MANAGER.file()?;
    file.parent().map(std::fs::create_dir_all).transpose()?;
    std::fs::write(&file, own_text()?)
        .with_context(|| format!("cannot write {}", file.display()))?;
    MANAGER.start()?;
    let running = async {
        loop {
            match presence::running(&state)? {
                Some(note) => return anyhow::Ok(note),
                None => tokio::time::sleep(POLL).await,
            }
        }
    };
    let Ok(note) = tokio::time::timeout(TIME_TO_START, running).await else {
        bail!(
            "{} is installed, but its host has not started; see host.log in {}",
            file.display(),
            state.display()
        );
    };
    let note = note?;
    if MANAGER == Manager::Launchd || run(&["loginctl", "enable-linger"]).is_err() {
        tell("the service runs only while you are logged in");
    }
    let keys = own_host(note.url).await?.setup().await?.key_variables;
    for (name, _) in keys
        .iter()
        .filter(|(name, has_it)| !**has_it && variable(name).is_some())
    {
        tell(&format!(
            "the service does not have this shell's {name}; `crossdex providers add` stores a key for it"
        ));
    }
    if variable("CROSSDEX_WEBHOOK").is_some() {
        tell("the service does not have CROSSDEX_WEBHOOK; put `webhook` in the config file");
    }
    print(&format!(
        "The host is running as a service (process {}), from {}.",
        note.pid,
        file.display()
    ))
}
