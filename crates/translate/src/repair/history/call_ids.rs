//! Gives every call in a history a unique id of a form that the provider takes.

use foldhash::{HashSet, HashSetExt};

use crate::conversation::ids::stable_hash;
use crate::conversation::names::is_name_letter;
use crate::conversation::{Conversation, Quirk, Quirks, Toolbox};

#[derive(Clone, Copy)]
enum Form {
    Any,
    Short,
    Nine,
    Kimi,
}

pub(super) fn rewrite(conversation: &mut Conversation<'_>, tools: &Toolbox, quirks: Quirks) {
    let form = [
        (Quirk::NineCharCallIds, Form::Nine),
        (Quirk::ShortCallIds, Form::Short),
        (Quirk::KimiCallIds, Form::Kimi),
    ]
    .into_iter()
    .find(|(quirk, _)| quirks.has(*quirk))
    .map_or(Form::Any, |(_, form)| form);
    let mut taken = HashSet::with_capacity(conversation.turns.len());
    for (position, exchange) in conversation
        .steps_mut()
        .flat_map(|step| &mut step.exchanges)
        .enumerate()
    {
        let call = &mut exchange.call;
        let mut number = position;
        while !form.fits(&call.id) || !taken.insert(call.id.clone()) {
            let source = format!("{number}:{}", call.id);
            call.id = match form {
                Form::Any | Form::Short => format!("call_{}", stable_hash(&source, 24)),
                Form::Nine => stable_hash(&source, 9),
                Form::Kimi => format!("functions.{}:{number}", tools.wire_name(&call.tool)),
            }
            .into();
            number += 1;
        }
    }
}

impl Form {
    fn fits(self, id: &str) -> bool {
        match self {
            Self::Any => !id.is_empty(),
            Self::Short => (1..=40).contains(&id.len()) && id.chars().all(is_name_letter),
            Self::Nine => id.len() == 9 && id.bytes().all(|byte| byte.is_ascii_alphanumeric()),
            Self::Kimi => {
                id.starts_with("functions.")
                    && id
                        .rsplit_once(':')
                        .is_some_and(|(_, n)| n.parse::<u64>().is_ok())
            }
        }
    }
}
