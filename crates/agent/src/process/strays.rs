//! Ends the commands that an agent left running. Agents put each in a process group of its own, so
//! they are found by a variable that they inherit. Needs Linux's /proc, and finds nothing
//! elsewhere.

use std::collections::HashSet;
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process_group};
use tokio::process::Command;

/// Every process of an agent has it.
pub const VARIABLE: &str = "CROSSDEX_AGENT_MARK";
/// Each round bares the children of those that it ends.
const MOST_ROUNDS: usize = 20;
const TIME_TO_DIE: Duration = Duration::from_millis(20);

/// Linux counts a process's start in hundredths of a second.
const TICKS_A_SECOND: f64 = 100.0;

/// As it stands in an environment.
#[derive(Clone)]
pub(crate) struct Mark(String);

/// Which of a living agent's processes count as commands.
#[derive(Clone, Copy)]
pub(crate) struct Recent {
    /// They began at most this long ago.
    pub age: Duration,
    /// The agent's own process group, which is spared.
    pub agent: Pid,
    /// Those that the agent still holds count too, and not only those that have lost their parent.
    pub with_children: bool,
}

/// What /proc says of one process.
struct ProcessInfo {
    parent: i32,
    group: Pid,
    /// One is spared with its children, as the user may be working in it: a tmux server, say.
    is_daemon: bool,
    started: f64,
}

impl Mark {
    /// Gives the command a new mark, which all its children inherit.
    pub fn put_on(command: &mut Command) -> Self {
        let value = uuid::Uuid::new_v4().to_string();
        command.env(VARIABLE, &value);
        Self(format!("{VARIABLE}={value}"))
    }

    /// Ends all that a dead agent left running. Blocks.
    pub fn end_strays(&self) {
        self.end(|process, bearers| !process.is_daemon && !bearers.contains(&process.parent));
    }

    /// Ends the agent's recent commands. False where processes cannot be looked for. Blocks.
    pub fn end_recent(&self, recent: Recent) -> bool {
        let uptime = std::fs::read_to_string("/proc/uptime").ok();
        let Some(uptime) = uptime.and_then(|text| text.split(' ').next()?.parse::<f64>().ok())
        else {
            return false;
        };
        let since = uptime - recent.age.as_secs_f64() - 1.0 / TICKS_A_SECOND;
        self.end(|process, bearers| {
            let parent = if bearers.contains(&process.parent) {
                read_process(process.parent)
            } else {
                None
            };
            // A group goes as a whole, so it must not be that of something older.
            let leader = read_process(process.group.as_raw_nonzero().get());
            let is_new = process.started >= since
                && leader.as_ref().is_none_or(|leader| leader.started >= since);
            // Claude Code's commands look like daemons, but it holds on to them.
            let is_a_command = match parent {
                Some(parent) => recent.with_children && parent.group == recent.agent,
                None => !process.is_daemon && leader.is_none_or(|leader| !leader.is_daemon),
            };
            is_new && is_a_command && process.group != recent.agent
        });
        true
    }

    fn end(&self, is_meant: impl Fn(&ProcessInfo, &HashSet<i32>) -> bool) {
        for _ in 0..MOST_ROUNDS {
            let bearers = self.bearers();
            let meant = bearers
                .iter()
                .filter_map(|id| read_process(*id))
                .filter(|process| is_meant(process, &bearers));
            if meant
                .filter(|process| kill_process_group(process.group, Signal::KILL).is_ok())
                .count()
                == 0
            {
                return;
            }
            std::thread::sleep(TIME_TO_DIE);
        }
    }

    fn bearers(&self) -> HashSet<i32> {
        let processes = std::fs::read_dir("/proc").into_iter().flatten().flatten();
        let bears = |id: &i32| {
            let environment = std::fs::read(format!("/proc/{id}/environ")).unwrap_or_default();
            environment
                .split(|byte| *byte == 0)
                .any(|variable| variable == self.0.as_bytes())
        };
        processes
            .filter_map(|process| process.file_name().to_str()?.parse().ok())
            .filter(bears)
            .collect()
    }
}

fn read_process(id: i32) -> Option<ProcessInfo> {
    let stat = std::fs::read(format!("/proc/{id}/stat")).ok()?;
    let stat = String::from_utf8_lossy(&stat);
    let fields: Vec<_> = stat.rsplit_once(')')?.1.split_whitespace().collect();
    let number = |place: usize| fields.get(place)?.parse::<i32>().ok();
    // The link of a pipe or a socket is no path.
    let has_left_its_pipes =
        || std::fs::read_link(format!("/proc/{id}/fd/1")).map_or(true, |to| to.is_absolute());
    Some(ProcessInfo {
        parent: number(1)?,
        // To `kill`, group 1 means every process.
        group: Pid::from_raw(number(2)?).filter(|group| !group.is_init())?,
        is_daemon: number(3)? == id && has_left_its_pipes(),
        started: fields.get(19)?.parse::<f64>().ok()? / TICKS_A_SECOND,
    })
}
