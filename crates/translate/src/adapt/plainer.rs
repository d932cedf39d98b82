//! The requests to try when a refusal gives no clue. Each keeps every word of the user and the tools.
//!
//! An accepted request costs money, so the search cannot go back from one. It first changes one kind
//! of thing at a time, since a success then shows that this was the cause, and then ever more at once.

use super::cure::Cure;
use crate::conversation::Quirk::{self, *};
use crate::conversation::names::is_mcp;
use crate::conversation::{Change, Request, Section, Target};

/// What any model takes. A cap is only ever lowered, and never left out.
pub(super) const LEAST_CAP: Change = Change::MostOutput(4096);
const FIELDS: &[Quirk] = &[NoOptionalFields, NoStreamOptions, NoParallelFlag];
const SCHEMAS: &[Quirk] = &[PlainSchemas];
const SHAPES: &[Quirk] = &[
    NineCharCallIds,
    NoCallIds,
    AlternateRoles,
    OneCallPerStep,
    FilledContent,
    SystemAsUser,
];
const REASONING: &[Quirk] = &[NoReasoningReplay, NoSignatures];
const SETTINGS: &[Quirk] = &[
    NoThinkingSwitch,
    NoEffort,
    NoSampling,
    NoToolChoice,
    SchemaInPrompt,
    NoOutputCap,
    NoCacheMarks,
];
const AS_TEXT: &[Quirk] = &[CallsAsText, BareSchemas, NoResponsesExtras];
const ATTACHMENTS: &[Quirk] = &[NoFiles, SkipImages];

pub(super) struct Guess {
    pub cures: Vec<Cure>,
    /// When the requests do not suffice for all guesses, those of the least worth are passed over.
    pub worth: u8,
}

/// In the order in which they are to be tried. `leads` are what other threads have needed.
pub(super) fn guesses(request: &Request<'_>, target: &Target, leads: &[Cure]) -> Vec<Guess> {
    let alone: [(&[Quirk], u8); 10] = [
        (FIELDS, 8),
        (SCHEMAS, 8),
        (&[AtMost128Tools], 7),
        (&[MaxCompletionTokens], 1),
        (&[SmallOutputCap], 3),
        (&[EffortLowToHigh], 2),
        (REASONING, 4),
        (SHAPES, 3),
        (SETTINGS, 5),
        (ATTACHMENTS, 6),
    ];
    let no_betas = Cure::Change(Change::NoBeta("*".to_owned()));
    let first = [
        (leads.to_vec(), 9),
        (Vec::from_iter(efforts_of_the_table(target)), 8),
        (vec![no_betas.clone()], 8),
        (vec![Cure::Rebuild(Section::History)], 8),
        (vec![Cure::Rebuild(Section::Thinking)], 5),
    ];
    let alone = alone.map(|(quirks, worth)| (cures_of(quirks), worth));
    let singles = first
        .into_iter()
        .chain(alone)
        .chain([(vec![LEAST_CAP.into()], 3)]);
    let mut guesses: Vec<_> = singles
        .map(|(cures, worth)| Guess { cures, worth })
        .collect();

    let own_tools = request
        .tools
        .iter()
        .filter(|declared| !is_mcp(&declared.tool))
        .count();
    let layers = [
        (vec![Cure::Translate, no_betas], 5),
        (cures_of(&[FIELDS, SCHEMAS, SHAPES].concat()), 4),
        (
            cures_of(&[REASONING, SETTINGS, &[AtMost128Tools]].concat()),
            2,
        ),
        (vec![LEAST_CAP.into()], 9),
        (cures_of(AS_TEXT), 10),
        (cures_of(ATTACHMENTS), 11),
        (vec![Change::MostTools(own_tools.max(1) as u64).into()], 12),
    ];
    let mut together = Vec::new();
    for (cures, worth) in layers {
        together.extend(cures);
        guesses.push(Guess {
            cures: together.clone(),
            worth,
        });
    }
    guesses
}

fn cures_of(quirks: &[Quirk]) -> Vec<Cure> {
    quirks.iter().copied().map(Cure::Quirk).collect()
}

/// Our table's efforts for the model, which count only once the provider has refused another.
pub(super) fn efforts_of_the_table(target: &Target) -> Option<Cure> {
    if !target.are_efforts_in_doubt {
        return None;
    }
    target.efforts.clone().map(Cure::Efforts)
}
