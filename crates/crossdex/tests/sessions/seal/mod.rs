//! Jobs in their seal, under real bubblewrap.

mod ceilings;
mod files;
mod logins;
mod probing;
mod secrets;
mod set_up;
mod switch;
mod toolchains;

use crossdex_testkit::native::{Says, Wire};
use crossdex_testkit::{Fake, Reply, Value, json, programs};

use crate::rig::{Rig, versions};

/// A rig whose host is not started yet, if this machine has all that a seal needs.
fn rig() -> Option<Rig> {
    programs::system("bwrap")?;
    Some(Rig::new(versions().first()?))
}

/// Starts the host with this script in place of bubblewrap.
fn start_with_bwrap(rig: &mut Rig, script: &str) {
    let stand_in = rig.scratch.script("bwrap", script);
    let folder = stand_in.parent().unwrap().display();
    let path = format!("{folder}:{}", std::env::var("PATH").unwrap());
    rig.start_with(rig.serve_command().env("PATH", path));
}

/// Adds tables to the config file of a host that may be running.
fn configure(rig: &Rig, tables: &str) {
    let file = "home/crossdex/config.toml";
    let earlier = std::fs::read_to_string(rig.scratch.path(file)).unwrap_or_default();
    rig.scratch.write(file, format!("{earlier}\n{tables}\n"));
}

/// A model that has any agent run one command with its own tool.
fn runner(wire: Wire, command: &'static str) -> Fake {
    Fake::new(move |body: &Value| {
        let tools = body["tools"].to_string();
        let command = format!("{command}; echo ran-$((6*7))");
        let shells = [
            (
                "exec_command",
                json!({ "cmd": command, "yield_time_ms": 30_000 }),
            ),
            ("Bash", json!({ "command": command })),
            (
                "bash",
                json!({ "command": command, "description": "A command" }),
            ),
            ("run_shell_command", json!({ "command": command })),
        ];
        let shell = shells
            .into_iter()
            .find(|(name, _)| tools.contains(&format!("\"{name}\"")));
        let mut says = Says::default();
        match shell {
            Some((name, arguments)) if !body.to_string().contains("ran-42") => {
                says.calls.push((name.to_owned(), arguments))
            }
            Some(_) => "work is done".clone_into(&mut says.text),
            None => r#"{"title":"A made-up title"}"#.clone_into(&mut says.text),
        }
        // Claude Code reads only events that have a name.
        let named = |line: &str| {
            let data: Value =
                serde_json::from_str(line.trim_start_matches("data:")).unwrap_or_default();
            let name = data["type"].as_str().filter(|_| wire == Wire::Anthropic);
            format!(
                "{}{line}\n",
                name.map(|name| format!("event: {name}\n"))
                    .unwrap_or_default()
            )
        };
        Reply::Stream(wire.stream(&says).lines().map(named).collect())
    })
}
