//! Commands of the TUI that only Codex has requests for, done in another way for other agents.

use crossdex_session::{Input, SessionId, Turn, TurnStatus};
use serde_json::{Value, json};

use crate::connection::{Connection, Handled, Outcome};
use crate::relay::relay;
use crate::render::{self, Notification, ShownTurn};
use crate::results::{Empty, Paged, TurnBegun};
use crate::turns::{failed_turn, running};

const LONGEST_COMMAND_MS: u64 = 600_000;
const LONGEST_OUTPUT: usize = 100_000;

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
pub(crate) async fn shell_command(
    connection: &Connection,
    id: SessionId,
    params: &Value,
) -> Outcome {
    let thread = id.to_string();
    let command = params["command"].as_str().unwrap_or_default();
    let request = json!({ "command": ["/bin/sh", "-c", format!("exec 2>&1\n{command}")], "timeoutMs": LONGEST_COMMAND_MS });
    let ran = match relay(connection, id, "command/exec", request).await {
        Ok(ran) => ran,
        Err(error) => return Ok(failed_turn(&thread, &error.message)),
    };
    let [output, notes] = ["stdout", "stderr"].map(|name| ran[name].as_str().unwrap_or_default());
    let words = format!(
        "{output:.LONGEST_OUTPUT$}{notes}\n[exit code {}; the agent has not seen this]",
        ran["exitCode"]
    );
    let mut notifications = vec![render::warning(id, words.trim_start())];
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
    Ok(Handled::then_notify(Empty {}, notifications))
}

/// `/mcp` gets an empty list, and the reason.
pub(crate) fn mcp_servers(id: SessionId) -> Handled {
    let reason =
        "This agent does not tell which MCP servers it has. It uses those of its own settings.";
    Handled::then_notify(
        Paged::<Value>::whole(Vec::new()),
        vec![render::warning(id, reason)],
    )
}
