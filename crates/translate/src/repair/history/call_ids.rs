//! Gives every call in a history a unique id of a form that the provider takes.

use foldhash::{HashSet, HashSetExt};

use crate::conversation::ids::stable_hash;
use crate::conversation::names::is_name_letter;
use crate::conversation::{Conversation, Quirk, Quirks, Toolbox};

/// What a provider wants of a call's id.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Form {
    Any,
    Short,
    Nine,
    Kimi,
}

pub(super) fn rewrite(conversation: &mut Conversation<'_>, tools: &Toolbox, quirks: Quirks) {
    let form = Form::of(quirks);
    let mut taken = HashSet::with_capacity(conversation.turns.len());
    for (position, exchange) in conversation
        .steps_mut()
        .flat_map(|step| &mut step.exchanges)
        .enumerate()
    {
        let call = &mut exchange.call;
        let mut number = position;
        while !form.fits(&call.id) || !taken.insert(call.id.clone()) {
            call.id = match form {
                Form::Kimi => format!("functions.{}:{number}", tools.wire_name(&call.tool)),
                _ => form.hash_of(&format!("{number}:{}", call.id)),
            }
            .into();
            number += 1;
        }
    }
}

impl Form {
    pub fn of(quirks: Quirks) -> Self {
        [
            (Quirk::NineCharCallIds, Self::Nine),
            (Quirk::ShortCallIds, Self::Short),
            (Quirk::KimiCallIds, Self::Kimi),
        ]
        .into_iter()
        .find(|(quirk, _)| quirks.has(*quirk))
        .map_or(Self::Any, |(_, form)| form)
    }

    /// An id that depends on `source` alone.
    pub fn hash_of(self, source: &str) -> String {
        match self {
            Self::Nine => stable_hash(source, 9),
            _ => format!("call_{}", stable_hash(source, 24)),
        }
    }

    pub fn fits(self, id: &str) -> bool {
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
