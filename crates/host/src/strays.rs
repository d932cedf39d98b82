//! Ends the commands that a dead agent left running. Agents put each in a process group of its own, so they are found by a
//! variable that they inherit. Needs Linux's /proc, and finds nothing elsewhere.

use std::collections::HashSet;
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process_group};
use tokio::process::Command;

const VARIABLE: &str = "CROSSDEX_AGENT_MARK";
/// Each round bares the children of those that it ends.
const MOST_ROUNDS: usize = 20;
const TIME_TO_DIE: Duration = Duration::from_millis(20);

/// As it stands in an environment.
pub(crate) struct Mark(String);

impl Mark {
    pub fn put_on(command: &mut Command) -> Self {
        let value = uuid::Uuid::new_v4().to_string();
        command.env(VARIABLE, &value);
        Self(format!("{VARIABLE}={value}"))
    }

    /// Blocks.
    pub fn end_strays(&self) {
        for _ in 0..MOST_ROUNDS {
            let bearers = self.bearers();
            let groups = bearers.iter().filter_map(|id| group_of_stray(*id, &bearers));
            if groups.filter(|group| kill_process_group(*group, Signal::KILL).is_ok()).count() == 0 {
                return;
            }
            std::thread::sleep(TIME_TO_DIE);
        }
    }

    fn bearers(&self) -> HashSet<i32> {
        let processes = std::fs::read_dir("/proc").into_iter().flatten().flatten();
        let bears = |id: &i32| {
            let environment = std::fs::read(format!("/proc/{id}/environ")).unwrap_or_default();
            environment.split(|byte| *byte == 0).any(|variable| variable == self.0.as_bytes())
        };
        processes.filter_map(|process| process.file_name().to_str()?.parse().ok()).filter(bears).collect()
    }
}

/// A daemon is spared with its children, as the user may be working in it: a tmux server, say.
fn group_of_stray(id: i32, bearers: &HashSet<i32>) -> Option<Pid> {
    let stat = std::fs::read(format!("/proc/{id}/stat")).ok()?;
    let stat = String::from_utf8_lossy(&stat);
    let mut numbers = stat.rsplit_once(')')?.1.split_whitespace().skip(1).map(|number| number.parse().ok());
    let [parent, group, session]: [i32; 3] = [numbers.next()??, numbers.next()??, numbers.next()??];
    // The link of a pipe or a socket is no path.
    let is_daemon = session == id && std::fs::read_link(format!("/proc/{id}/fd/1")).map_or(true, |to| to.is_absolute());
    // To `kill`, group 1 means every process.
    Pid::from_raw(group).filter(|group| !group.is_init() && !is_daemon && !bearers.contains(&parent))
}
