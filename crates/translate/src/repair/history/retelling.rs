//! Earlier calls in other shapes, for providers that refuse them as they were made.

use crate::conversation::{
    AnsweredCall, Change, Conversation, Part, Quirk, Step, Target, Toolbox, Turn,
};
use crate::json::Text;

/// A compaction request declares no tools. Some providers then refuse calls in the history, and
/// some models leak markup.
pub(super) fn narrate_calls(conversation: &mut Conversation<'_>, tools: &Toolbox) {
    for turn in std::mem::take(&mut conversation.turns) {
        let Turn::Assistant(mut step) = turn else {
            conversation.turns.push(turn);
            continue;
        };
        let mut results = Vec::new();
        for exchange in std::mem::take(&mut step.exchanges) {
            let name = tools.wire_name(&exchange.call.tool);
            let mut line = Text::plain(&format!("[Called {name} with] "));
            line.append(&exchange.call.arguments);
            step.texts.push(line);
            results.push(Part::note(&format!("[Result of {name}]")));
            results.extend(exchange.result);
        }
        if !results.is_empty() {
            // They vouch for calls that are no longer there.
            step.details.clear();
            step.signature = None;
        }
        conversation.turns.push(Turn::Assistant(step));
        conversation
            .turns
            .extend((!results.is_empty()).then_some(Turn::User(results)));
    }
}

/// The user's turn tells the call too. In its own turn, the model would learn to write calls as text.
pub(super) fn tell_refused_calls(
    conversation: &mut Conversation<'_>,
    tools: &Toolbox,
    target: &Target,
) {
    let tells_all = target.quirks.has(Quirk::CallsAsText);
    if !tells_all && target.changes.is_empty() {
        return;
    }
    let is_refused = |exchange: &AnsweredCall<'_>| {
        tells_all
            || target
                .changes
                .iter()
                .any(|change| matches!(change, Change::StepAsText(id) if *id == exchange.call.id))
    };
    for turn in std::mem::take(&mut conversation.turns) {
        let step = match turn {
            Turn::Assistant(step) if step.exchanges.iter().any(is_refused) => step,
            other => {
                conversation.turns.push(other);
                continue;
            }
        };
        let mut told = Vec::new();
        for exchange in &step.exchanges {
            let name = tools.wire_name(&exchange.call.tool);
            let mut line = Text::plain(&format!("[You called the tool {name} with] "));
            line.append(&exchange.call.arguments);
            told.extend([Part::Text(line), Part::note("[Its result]")]);
            told.extend(exchange.result_parts().iter().cloned());
        }
        if !step.texts.is_empty() {
            conversation.turns.push(Turn::Assistant(Step {
                texts: step.texts,
                ..Step::default()
            }));
        }
        conversation.turns.push(Turn::User(told));
    }
}

pub(super) fn split_batches(conversation: &mut Conversation<'_>) {
    for mut turn in std::mem::take(&mut conversation.turns) {
        let later: Vec<_> = match &mut turn {
            Turn::Assistant(step) if step.exchanges.len() > 1 => {
                step.exchanges.drain(1..).collect()
            }
            _ => Vec::new(),
        };
        conversation.turns.push(turn);
        let alone = |exchange| {
            Turn::Assistant(Step {
                exchanges: [exchange].into(),
                ..Step::default()
            })
        };
        conversation.turns.extend(later.into_iter().map(alone));
    }
}
