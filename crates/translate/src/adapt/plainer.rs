//! The requests to try when a refusal gives no clue. Each keeps every word of the user and the tools.
//!
//! An accepted request costs money, so the search cannot go back from one. It first changes one kind
//! of thing at a time, since a success then shows that this was the cause, and then ever more at once.

use super::cure::Cure;
use crate::conversation::Quirk::{self, *};
use crate::conversation::Wire;
use crate::conversation::names::is_mcp;
use crate::conversation::{Change, Request};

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

/// In the order in which they are to be tried.
pub(super) fn guesses(request: &Request<'_>, wire: Wire) -> Vec<Guess> {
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
    let mut guesses = Vec::from(alone.map(|(quirks, worth)| Guess {
        cures: cures_of(quirks),
        worth,
    }));

    guesses.push(Guess {
        cures: vec![least_cap(wire)],
        worth: 3,
    });
    let own_tools = request
        .tools
        .iter()
        .filter(|declared| !is_mcp(&declared.tool))
        .count();
    let layers = [
        (vec![Cure::Translate], 5),
        (cures_of(&[FIELDS, SCHEMAS, SHAPES].concat()), 4),
        (
            cures_of(&[REASONING, SETTINGS, &[AtMost128Tools]].concat()),
            2,
        ),
        (vec![least_cap(wire)], 9),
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

/// Also for a cap that the client chose. Where the wire demands one, it is what any model takes.
pub(super) fn least_cap(wire: Wire) -> Cure {
    let field = match wire {
        Wire::Anthropic => return Change::MostOutput(4096).into(),
        Wire::Chat => "max_tokens",
        Wire::Gemini => "generationConfig.maxOutputTokens",
        Wire::Responses => "max_output_tokens",
    };
    Change::NoField(field.to_owned()).into()
}
