//! Commands of the TUI that only Codex has requests for, done in another way for other agents.

use std::sync::Arc;

use crossdex_session::{Input, SessionId, Turn, TurnStatus};
use serde_json::{Value, json};

use crate::connection::{Connection, Handled, Outcome};
use crate::relay::relay;
use crate::render::{self, Notification, ShownTurn};
use crate::results::{Empty, Paged, TurnBegun};
use crate::turns::{failed_turn, running};

const LONGEST_COMMAND_MS: u64 = 600_000;
const LONGEST_OUTPUT: usize = 60_000;

/// `/review` becomes a message that asks for one.
pub(crate) async fn review(connection: &Connection, id: SessionId, params: &Value) -> Outcome {
    let target = &params["target"];
    let subject = match (
        target["branch"].as_str(),
        target["sha"].as_str(),
        target["instructions"].as_str(),
    ) {
        (Some(branch), ..) => format!("what this branch has changed since it left {branch}"),
        (_, Some(commit), _) => format!("the commit {commit}"),
        (.., Some(instructions)) => format!("as follows: {instructions}"),
        _ => "the changes that are not committed, new files too".to_owned(),
    };
    let input = Input {
        text: format!(
            "Review {subject}\n\nChange no file. List each fault with its file and line, the worst first."
        ),
        ..Input::default()
    };
    Ok(match connection.sessions.input(id, input).await {
        Ok(run) => Handled::reply(TurnBegun {
            turn: ShownTurn::without_items(&running(run)),
            review_thread_id: Some(id.to_string()),
        }),
        Err(error) => failed_turn(&id.to_string(), &error.to_string()),
    })
}

/// `!cmd` is run by the host. Only this client sees it, and the agent does not.
pub(crate) fn shell_command(
    connection: &Arc<Connection>,
    id: SessionId,
    params: &Value,
) -> Handled {
    let command = params["command"].as_str().unwrap_or_default().to_owned();
    let connection = connection.clone();
    // The TUI stands still until it has the reply.
    tokio::spawn(async move {
        for frame in run(&connection, id, &command).await {
            connection.send(frame).await;
        }
    });
    Handled::reply(Empty {})
}

/// Gives the frames that show how it went.
async fn run(connection: &Connection, id: SessionId, command: &str) -> Vec<String> {
    let thread = id.to_string();
    let request = json!({ "command": ["/bin/sh", "-c", format!("exec 2>&1\n{command}")], "timeoutMs": LONGEST_COMMAND_MS });
    let words = match relay(connection, id, "command/exec", request).await {
        Ok(ran) => {
            let [output, notes] =
                ["stdout", "stderr"].map(|name| ran[name].as_str().unwrap_or_default());
            let code = &ran["exitCode"];
            format!(
                "$ {command}\n{output:.LONGEST_OUTPUT$}{notes}\n[exit code {code}; the agent has not seen this]"
            )
        }
        Err(error) => error.message,
    };
    let mut notifications = render::aside(id, &as_code(&words));
    // The TUI waits for a turn, unless one is under way.
    if connection
        .sessions
        .get(id)
        .await
        .is_ok_and(|session| session.activity == crossdex_session::Activity::Idle)
    {
        let started = running(uuid::Uuid::new_v4().to_string());
        let ended = Turn {
            status: TurnStatus::Completed,
            ..started.clone()
        };
        notifications.push(
            Notification::TurnStarted {
                turn: ShownTurn::without_items(&started),
            }
            .frame(&thread),
        );
        notifications.push(
            Notification::TurnCompleted {
                turn: ShownTurn::without_items(&ended),
            }
            .frame(&thread),
        );
    }
    notifications
}

/// Markdown that shows this text as it is.
fn as_code(text: &str) -> String {
    let lines = text
        .lines()
        .map(|line| format!("    {}\n", crossdex_session::visible::all(line)));
    lines.collect()
}

/// `/mcp` gets an empty list, and the reason.
pub(crate) fn mcp_servers(id: SessionId) -> Handled {
    let reason =
        "This agent does not tell which MCP servers it has. It uses those of its own settings.";
    Handled::then_notify(Paged::<Value>::whole(Vec::new()), render::aside(id, reason))
}
