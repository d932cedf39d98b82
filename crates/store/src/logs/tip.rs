//! Reading the end of a log back, for whoever writes or shows it next.

use crossdex_session::{Fold, Result, Tip, ToolStatus};

use super::{Logs, Stored};

impl Logs {
    /// Folds what is still open again.
    pub async fn tip(&self, stored: Stored) -> Result<Tip> {
        let Stored {
            session,
            agent_state,
            head,
            open_from,
            ..
        } = stored;
        let open_from = open_from.filter(|first| (1..=head).contains(first));
        let mut fold = Fold::default();
        let mut seq = open_from.map_or(head, |first| first - 1);
        while seq < head {
            let events = self.events_after(session.session_id, seq).await?;
            for event in events.iter().take_while(|event| event.seq <= head) {
                fold.apply(event);
            }
            seq = events.last().map_or(head, |last| last.seq);
        }
        // The commands of earlier runs began before those events.
        fold.running_on.clear();
        for command in &session.running_commands {
            let item = self.item_at(session.session_id, command.position).await?;
            let running = item.filter(|item| {
                item.command()
                    .is_some_and(|tool| tool.status == ToolStatus::Running)
            });
            fold.running_on.extend(running);
        }
        Ok(Tip::new(session, fold, agent_state, head, open_from))
    }
}
