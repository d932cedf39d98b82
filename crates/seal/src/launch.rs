//! Turns a plan into the command that starts a program in its seal.

use std::ffi::OsString;
use std::fs::File;
use std::net::SocketAddr;
use std::path::Path;

use anyhow::{Context, Result};
use crossdex_session::Variables;
use tokio::process::Command;
use tokio::task::JoinSet;

use crate::ceilings::{Ceilings, OF_SYSTEMD, Way};
use crate::network::entrance::Inside;
use crate::network::{Door, Entrance, Gate, PROXY, Refusals};
use crate::view::View;
use crate::{bubblewrap, inside, layers, own_program, variables};

/// These would act on bubblewrap itself, outside the seal.
const LOADER_VARIABLES: [&str; 6] = ["LD_", "GCONV_", "GLIBC_", "MALLOC_", "LOCPATH", "NLSPATH"];

/// All that a sealed program gets.
pub struct Plan {
    pub view: View,
    pub network: Network,
    pub ceilings: Ceilings,
    /// A user runs it on their terminal.
    pub has_terminal: bool,
}

/// What a sealed program can reach.
pub enum Network {
    /// All that the host can.
    Open,
    Closed(Box<Gate>),
}

/// A command that is ready to start.
pub struct Confined {
    pub command: Command,
    /// It must live as long as the command's process.
    pub keeper: Option<Keeper>,
}

/// The host's side of one seal. Dropping it closes the seal's way out.
pub struct Keeper {
    pub refusals: Refusals,
    pub entrance: Entrance,
    _proxy: JoinSet<()>,
    _layers: Option<File>,
    _ceilings: Way,
}

impl From<Command> for Confined {
    fn from(command: Command) -> Self {
        Self {
            command,
            keeper: None,
        }
    }
}

impl Plan {
    /// The same command in this seal. It must have all its variables set.
    ///
    /// The seal dies with the thread that starts it, so that must be one which lasts.
    pub async fn around(self, inner: &Command, folder: &Path) -> Result<Confined> {
        let inner = inner.as_std();
        let view = self.view;
        let support = bubblewrap::support(view.own_folder()).await?;
        let way = self.ceilings.way().await?;
        let mut variables = variables::of(inner);
        variables.insert("HOME".into(), view.home_inside().into());
        let can_fetch = match &self.network {
            Network::Open => true,
            Network::Closed(gate) => gate.hosts.iter().any(|rule| rule.on_loopback().is_none()),
        };
        let mounts =
            tokio::task::spawn_blocking(move || view.mounts(support.layering, can_fetch)).await??;

        let mut line = Vec::new();
        if self.has_terminal {
            // Ctrl-C would end bubblewrap, and so a program that takes it for something else.
            line.extend(
                ["/bin/sh", "-c", r#"trap '' INT QUIT; exec "$@""#, "sh"].map(OsString::from),
            );
        }
        line.extend(way.start_of_command());
        line.extend(layers::start_of_command(support.layering, &mounts.layers)?);
        line.push(bubblewrap::program()?.into());
        line.extend(bubblewrap::isolation().map(OsString::from));
        line.extend(["--proc", "/proc", "--dev", "/dev"].map(OsString::from));
        if !self.has_terminal {
            line.extend(["--ro-bind", "/dev/null", "/dev/tty"].map(OsString::from));
        }
        line.extend(mounts.arguments);
        line.extend(bind(&own_program::path()?, inside::PROGRAM));

        let mut options = Vec::new();
        let mut proxy = JoinSet::new();
        let refusals = Refusals::default();
        let mut entrance = Entrance::default();
        if let Network::Closed(gate) = self.network {
            let door = Door::open().context("cannot make a socket for the seal in /tmp")?;
            line.push("--unshare-net".into());
            line.extend(bind(&door.path(), inside::DOOR));
            options.extend(gate.ports().iter().map(SocketAddr::to_string));
            variables::point_at_proxy(&mut variables, PROXY, can_fetch);
            let inside = Inside::behind(&gate);
            entrance = Entrance::to(&inside);
            proxy.spawn(door.serve(*gate, refusals.clone(), inside));
        }
        if let Way::UsersLimit(most) = way {
            options.push(most.to_string());
        }
        line.extend(keep_from_the_outside(&mut variables, &way));
        line.extend(["--remount-ro", "/", "--chdir"].map(OsString::from));
        line.push(inner.get_current_dir().unwrap_or(folder).into());

        let mut command = Command::new(&line[0]);
        command
            .args(&line[1..])
            .args(["--", inside::PROGRAM, inside::WORD])
            .args(options)
            .arg("--")
            .arg(inner.get_program())
            .args(inner.get_args())
            .env_clear()
            .envs(variables);
        let keeper = Keeper {
            refusals,
            entrance,
            _proxy: proxy,
            _layers: mounts.lock,
            _ceilings: way,
        };
        Ok(Confined {
            command,
            keeper: Some(keeper),
        })
    }
}

fn bind(source: &Path, place: &str) -> [OsString; 3] {
    ["--ro-bind".into(), source.into(), place.into()]
}

/// Takes out the variables that must not act before the seal is made, and gives the arguments that set them inside.
fn keep_from_the_outside(variables: &mut Variables, way: &Way) -> Vec<OsString> {
    let mut arguments = Vec::new();
    let is_a_scope = matches!(way, Way::Scope(_));
    if is_a_scope {
        arguments.extend(
            OF_SYSTEMD
                .iter()
                .flat_map(|name| ["--unsetenv".into(), name.into()]),
        );
    }
    variables.retain(|name, value| {
        let word = name.to_string_lossy();
        let acts_outside = LOADER_VARIABLES.iter().any(|start| word.starts_with(start))
            || (is_a_scope && OF_SYSTEMD.contains(&&*word));
        if acts_outside {
            arguments.extend(["--setenv".into(), name.clone(), value.clone()]);
        }
        !acts_outside
    });
    if is_a_scope {
        variables.extend(
            std::env::vars_os().filter(|(name, _)| OF_SYSTEMD.iter().any(|own| name == own)),
        );
    }
    arguments
}
