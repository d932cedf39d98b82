//! One step towards a request that is taken, and when it is worth taking again.

use std::hash::BuildHasher;

use foldhash::quality::FixedState;

use crate::conversation::{Change, Effort, Quirk, Request, Target, ToolChoice};
use crate::json::Field;

#[derive(Clone, Debug, PartialEq)]
pub enum Cure {
    Quirk(Quirk),
    Change(Change),
    /// The efforts that a refusal listed.
    Efforts(Vec<Effort>),
    /// Stops passing the request through, so that every repair applies.
    Translate,
}

/// A cure that got a request accepted.
#[derive(Clone, Debug, PartialEq)]
pub struct Lesson {
    pub cure: Cure,
    /// A hash of the value that was refused. Requests with another value are sent without the cure.
    pub only_for: Option<u64>,
    /// It was found by trying, so its success may have been luck.
    pub is_guess: bool,
}

impl From<Quirk> for Cure {
    fn from(quirk: Quirk) -> Self {
        Self::Quirk(quirk)
    }
}

impl From<Change> for Cure {
    fn from(change: Change) -> Self {
        Self::Change(change)
    }
}

impl Lesson {
    pub(super) fn fits(&self, request: &Request<'_>) -> bool {
        self.only_for.is_none() || self.only_for == self.cure.value_in(request)
    }
}

impl Cure {
    pub(super) fn apply(&self, target: &mut Target) {
        match self {
            Self::Quirk(quirk) if target.quirks.forbids(*quirk) => {}
            Self::Quirk(quirk) => target.quirks = target.quirks.with(*quirk),
            Self::Change(change) => target.changes.push(change.clone()),
            Self::Efforts(ladder) => target.efforts = Some(ladder.clone()),
            Self::Translate => target.quirks = target.quirks.without(Quirk::PassThrough),
        }
    }

    /// False for the cure of one history, which has no place in the config file.
    pub fn is_about_the_model(&self) -> bool {
        match self {
            Self::Quirk(quirk) => quirk.is_lasting(),
            Self::Change(change) => !matches!(change, Change::StepAsText(_)),
            Self::Efforts(_) | Self::Translate => true,
        }
    }

    /// A hash of what this cure takes out of the request, if a provider may take one value of that
    /// and refuse another.
    pub(super) fn value_in(&self, request: &Request<'_>) -> Option<u64> {
        use Quirk::*;
        let value = match self {
            Self::Quirk(NoSampling) => {
                let penalties = (request.presence_penalty, request.frequency_penalty);
                format!("{:?}", (request.temperature, request.top_p, penalties))
            }
            Self::Quirk(NoEffort | NoThinkingSwitch | EffortLowToHigh | EffortHighOnly) => {
                format!("{:?}", request.effort)
            }
            Self::Quirk(NoToolChoice) => {
                format!("{:?}", std::mem::discriminant(&request.tool_choice))
            }
            Self::Quirk(SmallOutputCap) => format!("{:?}", request.max_output_tokens),
            Self::Quirk(SchemaInPrompt) => {
                request.format.as_ref()?.schema.as_ref()?.get().to_owned()
            }
            Self::Quirk(NewestImageOnly | SkipImages) => {
                let sizes: Vec<_> = request
                    .attachments()
                    .map(|url| url.escaped().len())
                    .collect();
                format!("{sizes:?}")
            }
            Self::Quirk(NoSignatures) | Self::Change(Change::StepAsText(_)) => {
                request.conversation_id()
            }
            Self::Quirk(ThinkingOff) => format!("{} {}", request.conversation_id(), request.size),
            Self::Change(Change::NoField(path)) => {
                let value = path
                    .split('.')
                    .fold(Field(Some(request.source)), |outer, name| {
                        outer.fields([name])[0]
                    });
                value.0.filter(|json| !json.starts_with('{'))?.to_owned()
            }
            _ => return None,
        };
        Some(FixedState::default().hash_one(value))
    }

    /// What the client asked for and, with this cure, does not get.
    pub(super) fn loss_in(&self, request: &Request<'_>) -> Option<String> {
        use Quirk::*;
        let has_sampling = request.temperature.or(request.top_p).is_some();
        let lost = match self {
            Self::Quirk(NoEffort) if request.effort.is_some() => "the reasoning effort",
            Self::Quirk(NoSampling) if has_sampling => "the temperature and top_p",
            Self::Quirk(NoToolChoice) if !matches!(request.tool_choice, ToolChoice::Auto) => {
                "the choice of tool"
            }
            Self::Quirk(NoReasoningReplay) => "the model's earlier reasoning",
            Self::Quirk(CallsAsText) => {
                "earlier tool calls in their own form, which are told as text"
            }
            Self::Quirk(NoCacheMarks) => "the marks for its prompt cache",
            Self::Quirk(NoResponsesExtras) => {
                "reasoning summaries, and perhaps the wish not to be stored"
            }
            Self::Change(Change::NoField(path)) => &format!("`{path}`"),
            Self::Translate => "its own hosted tools and earlier reasoning",
            _ => return None,
        };
        Some(format!("the provider took the request only without {lost}"))
    }
}
