//! The rules that chat templates have about who speaks when.

use crate::conversation::{
    Conversation, Member, Notices, Part, Quirk, Quirks, Request, Step, Target, Turn, Wire,
};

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
    conversation.turns = turns;
}

/// A history that ends on the model's own text is refused, or taken as the start of the reply.
/// Only a client of Anthropic's wire is known to mean the second.
pub(super) fn end_on_the_user(
    conversation: &mut Conversation<'_>,
    request: &Request<'_>,
    target: &Target,
    notices: &mut Notices,
) {
    match conversation.turns.last() {
        None => {}
        Some(Turn::Assistant(step)) if step.exchanges.is_empty() => {
            let path = format!("{}.{}", Member::History.path(request.wire), "assistant");
            match request.wire {
                Wire::Anthropic if target.wire == Wire::Anthropic => return,
                Wire::Anthropic => notices.give_up(
                    &path,
                    "this provider cannot go on from a prefill, which is a last message of the model's own",
                    "asked the model to continue, since it cannot go on from a prefill".to_owned(),
                ),
                _ => notices.declare(&path),
            }
        }
        Some(_) => return,
    }
    conversation.turns.push(carry_on());
}

fn carry_on<'a>() -> Turn<'a> {
    Turn::User(vec![Part::note(CONTINUE)])
}
