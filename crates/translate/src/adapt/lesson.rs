//! A cure that worked, and the requests that it is applied to from then on.
//!
//! A lesson is a fact about a provider. Whatever may have been about one value, file, flag or tool,
//! or was found by trying, or touches a demand, stays in its thread.

use std::hash::BuildHasher;

use foldhash::quality::FixedState;

use super::cure::{Cure, Effect};
use crate::conversation::{Client, Effort, Request};

/// A cure that got a request accepted.
#[derive(Clone, Debug, PartialEq)]
pub struct Lesson {
    pub cure: Cure,
    pub scope: Scope,
    /// It was found by trying, so its success may have been luck.
    pub is_guess: bool,
    /// It took a demand from its request, or a value that may have been the cause.
    pub is_about_a_value: bool,
}

/// The requests that a lesson is for.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Scope {
    /// Those that it takes nothing from.
    Unaffected,
    /// Those too that it only reshapes, or takes a hint from.
    AllButDemands,
    /// The same at one effort. Some models take sampling only while they do not reason.
    AtEffort(Option<Effort>),
    /// Those of one conversation that have the same values. Both are hashes.
    Thread { conversation: u64, values: u64 },
}

/// How a cure was found.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Evidence {
    /// The refusal says that the provider takes no such member, whatever its value.
    OfAnyValue,
    /// The refusal is in words that a quirk is known by.
    KnownWords,
    /// The refusal points at what the cure changes.
    Pointer,
    Guess,
}

/// An agent's threads all have one form, so a cure of that form holds for each that has the same tools.
fn conversation_of(request: &Request<'_>, cure: &Cure) -> u64 {
    let has_strict_tools = || request.tools.iter().any(|tool| tool.is_strict());
    let known_by = match request.body.member("tools") {
        Some(tools)
            if request.client != Client::Program
                && cure.keeps_every_word()
                && !has_strict_tools() =>
        {
            tools
        }
        _ => request.conversation_id(),
    };
    FixedState::default().hash_one((known_by, request.client))
}

fn thread_of(request: &Request<'_>, cure: &Cure) -> Scope {
    Scope::Thread {
        conversation: conversation_of(request, cure),
        values: FixedState::default().hash_one(cure.effect_on(request)),
    }
}

impl Lesson {
    /// One that follows from a reply, and takes nothing from any request.
    pub fn of_a_reply(cure: Cure) -> Self {
        Self {
            cure,
            scope: Scope::Unaffected,
            is_guess: false,
            is_about_a_value: false,
        }
    }

    pub(super) fn new(cure: Cure, evidence: Evidence, request: &Request<'_>) -> Self {
        let effect = cure.effect_on(request);
        let scope = match (effect, evidence) {
            _ if evidence == Evidence::Guess || !cure.may_be_general() => thread_of(request, &cure),
            (Effect::Nothing, _) => Scope::Unaffected,
            (Effect::ChangesHint(_), Evidence::OfAnyValue) if cure.is_about_sampling() => {
                Scope::AtEffort(request.effort)
            }
            (Effect::Reshapes, Evidence::KnownWords)
            | (Effect::Reshapes | Effect::ChangesHint(_), Evidence::OfAnyValue) => {
                Scope::AllButDemands
            }
            _ => thread_of(request, &cure),
        };
        Self {
            cure,
            scope,
            is_guess: evidence == Evidence::Guess,
            is_about_a_value: match effect {
                Effect::Nothing | Effect::Reshapes | Effect::ChangesHint(0) => false,
                Effect::ChangesHint(_) => evidence != Evidence::OfAnyValue,
                Effect::TouchesDemand(_) => true,
            },
        }
    }

    /// It holds for more than one conversation.
    pub fn is_general(&self) -> bool {
        !matches!(self.scope, Scope::Thread { .. })
    }

    /// A user may want it in the config file, where it holds for every request.
    pub fn is_worth_keeping(&self) -> bool {
        self.cure.is_about_the_model() && !self.is_about_a_value
    }

    pub(super) fn fits(&self, request: &Request<'_>) -> bool {
        let effect = || self.cure.effect_on(request);
        match self.scope {
            Scope::Unaffected => effect() == Effect::Nothing,
            Scope::AllButDemands => !matches!(effect(), Effect::TouchesDemand(_)),
            Scope::AtEffort(effort) => effort == request.effort,
            Scope::Thread { conversation, .. } => {
                conversation == conversation_of(request, &self.cure)
                    && self.scope == thread_of(request, &self.cure)
            }
        }
    }
}
