//! The rules that chat templates have about who speaks when.

use crate::conversation::{Conversation, Part, Quirk, Quirks, Step, Turn};

const CONTINUE: &str = "Continue.";
const ACKNOWLEDGE: &str = "Noted.";

pub(super) fn satisfy_templates(conversation: &mut Conversation<'_>, quirks: Quirks) {
    let alternate = quirks.has(Quirk::AlternateRoles);
    let bridge = alternate || quirks.has(Quirk::AssistantAfterTool);
    let mut turns = Vec::with_capacity(conversation.turns.len() + 2);
    if quirks.has(Quirk::SystemAsUser) && !conversation.system.is_empty() {
        turns.push(Turn::User(
            conversation.system.drain(..).map(Part::Text).collect(),
        ));
    }
    for turn in conversation.turns.drain(..) {
        match (turns.last_mut(), turn) {
            (None, Turn::Assistant(step)) => turns.extend([carry_on(), Turn::Assistant(step)]),
            (Some(Turn::User(earlier)), Turn::User(parts)) if alternate => earlier.extend(parts),
            (Some(Turn::Assistant(step)), Turn::User(parts))
                if bridge && !step.exchanges.is_empty() =>
            {
                turns.extend([
                    Turn::Assistant(Step::saying(ACKNOWLEDGE)),
                    Turn::User(parts),
                ]);
            }
            (_, turn) => turns.push(turn),
        }
    }
    // A history that ends on the model's own text is refused, or taken as the start of the reply.
    if turns
        .last()
        .is_none_or(|last| matches!(last, Turn::Assistant(step) if step.exchanges.is_empty()))
    {
        turns.push(carry_on());
    }
    conversation.turns = turns;
}

fn carry_on<'a>() -> Turn<'a> {
    Turn::User(vec![Part::note(CONTINUE)])
}
