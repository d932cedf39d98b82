//! One step towards a request that is taken, and what that step takes from the client.

use std::hash::{BuildHasher, Hash};

use foldhash::quality::FixedState;

use crate::conversation::{
    Change, Effort, Member, Quirk, Request, Section, Shape, Target, ToolChoice, Wire, names,
};

/// One change to a request that a provider has refused.
#[derive(Clone, Debug, PartialEq)]
pub enum Cure {
    Quirk(Quirk),
    Change(Change),
    /// The efforts that the model has.
    Efforts(Vec<Effort>),
    /// Writes one section of a carried request anew.
    Rebuild(Section),
    /// Stops carrying the request, so that every repair applies.
    Translate,
}

/// What a cure does to one request. The numbers are hashes of the values that it touches,
/// and 0 where no one value is.
#[derive(Clone, Copy, Debug, PartialEq, Hash)]
pub(super) enum Effect {
    /// It touches nothing that the client asked for.
    Nothing,
    /// The model gets the same in another shape.
    Reshapes,
    ChangesHint(u64),
    TouchesDemand(u64),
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

fn hash(value: impl Hash) -> u64 {
    FixedState::default().hash_one(value)
}

impl Effect {
    /// For the values of these members, if the request has any of them.
    fn on_hints(request: &Request<'_>, members: &[Member]) -> Self {
        let paths = members.iter().flat_map(|member| member.paths(request.wire));
        let values: Vec<_> = paths.filter_map(|path| request.body.get(path)).collect();
        if values.is_empty() {
            return Self::Nothing;
        }
        Self::ChangesHint(hash(values))
    }

    fn on_demand(is_touched: bool, value: impl Hash) -> Self {
        if is_touched {
            Self::TouchesDemand(hash(value))
        } else {
            Self::Nothing
        }
    }
}

impl Cure {
    pub(super) fn apply(&self, target: &mut Target) {
        match self {
            Self::Quirk(quirk) if target.quirks.forbids(*quirk) => {}
            Self::Quirk(quirk) => {
                target.quirks = target.quirks.with(*quirk);
                target.are_images_in_doubt &= *quirk != Quirk::NoImages;
            }
            Self::Change(change) => target.changes.push(change.clone()),
            Self::Efforts(ladder) => {
                target.efforts = Some(ladder.clone());
                target.are_efforts_in_doubt = false;
            }
            Self::Rebuild(section) => target.rebuilt.push(*section),
            Self::Translate => target.quirks = target.quirks.without(Quirk::PassThrough),
        }
    }

    /// False for the cure of one history, which has no place in the config file.
    pub fn is_about_the_model(&self) -> bool {
        match self {
            Self::Quirk(quirk) => quirk.is_lasting(),
            Self::Change(change) => {
                !matches!(change, Change::StepAsText(_) | Change::NoAttachment(_))
            }
            Self::Efforts(_) | Self::Translate => true,
            Self::Rebuild(_) => false,
        }
    }

    /// False if no refusal can show that every request needs it: it is about one flag or tool, or
    /// takes out much more than a refusal names.
    pub(super) fn may_be_general(&self) -> bool {
        let is_narrow = matches!(
            self,
            Self::Change(
                Change::NoBeta(_) | Change::PlainTool(_) | Change::BareTool(_) | Change::NoTool(_)
            )
        );
        let is_wide = matches!(self, Self::Translate | Self::Quirk(Quirk::NoOptionalFields));
        self.is_about_the_model() && !is_narrow && !is_wide
    }

    pub(super) fn is_about_sampling(&self) -> bool {
        match self {
            Self::Change(Change::NoField(path)) => of_path(path)
                .iter()
                .any(|member| Member::SAMPLING.contains(member)),
            other => *other == Self::Quirk(Quirk::NoSampling),
        }
    }

    /// It changes only the form of the tools' schemas or of call ids, or the order of turns.
    pub(super) fn keeps_every_word(&self) -> bool {
        use Quirk::*;
        matches!(
            self,
            Self::Change(Change::NoKeyword(_))
                | Self::Quirk(
                    InlineRefs
                        | PlainSchemas
                        | NineCharCallIds
                        | ShortCallIds
                        | NoCallIds
                        | AlternateRoles
                        | AssistantAfterTool
                        | NullContent
                        | FilledContent
                        | OneCallPerStep
                        | NoStreamOptions
                        | MaxCompletionTokens
                )
        )
    }

    pub(super) fn effect_on(&self, request: &Request<'_>) -> Effect {
        let is_thinking_off = request.effort == Some(Effort::None);
        match self {
            Self::Quirk(quirk) => effect_of_quirk(*quirk, request),
            Self::Change(change) => effect_of_change(change, request),
            Self::Efforts(ladder) if ladder.is_empty() => {
                Effect::on_hints(request, &[Member::Thinking])
            }
            Self::Efforts(ladder) => {
                Effect::on_demand(is_thinking_off && !ladder.contains(&Effort::None), ())
            }
            Self::Rebuild(Section::Thinking) => Effect::on_hints(request, &[Member::Thinking]),
            Self::Rebuild(_) | Self::Translate => Effect::Reshapes,
        }
    }
}

fn effect_of_quirk(quirk: Quirk, request: &Request<'_>) -> Effect {
    use Quirk::*;
    let has_unread = |name: &str| {
        request
            .unread
            .iter()
            .any(|member| member.path.ends_with(name))
    };
    match quirk {
        NoSampling => Effect::on_hints(request, &Member::SAMPLING),
        NoParallelFlag => Effect::on_hints(request, &[Member::ParallelCalls]),
        SmallOutputCap => Effect::on_hints(request, &[Member::Cap]),
        NoEffort | NoThinkingSwitch | EffortLowToHigh if request.effort == Some(Effort::None) => {
            Effect::TouchesDemand(0)
        }
        NoEffort | NoThinkingSwitch | EffortLowToHigh | EffortHighOnly => {
            Effect::on_hints(request, &[Member::Thinking])
        }
        // It is for one turn that another model began.
        ThinkingOff => Effect::ChangesHint(hash(request.size)),
        NoToolChoice => Effect::on_demand(
            !matches!(request.tool_choice, ToolChoice::Auto),
            std::mem::discriminant(&request.tool_choice),
        ),
        SchemaInPrompt | SchemaInPromptWithTools => {
            let schema = request
                .format
                .as_ref()
                .and_then(|format| format.schema.as_ref());
            Effect::on_demand(request.format.is_some(), schema.map(|schema| schema.get()))
        }
        NoImages | NoImageUrls => Effect::on_demand(request.attachments().next().is_some(), ()),
        NoFiles | NewestImageOnly | SkipImages => {
            let sizes: Vec<_> = request.attachments().map(|one| one.written.len()).collect();
            Effect::on_demand(!sizes.is_empty(), sizes)
        }
        AtMost128Tools => Effect::on_demand(request.tools.len() > 128, ()),
        InlineRefs | PlainSchemas | BareSchemas => on_schemas(request),
        NoCacheMarks if !has_unread("cache_control") => Effect::Nothing,
        NoCacheMarks | NoOptionalFields | NoResponsesExtras | NoReasoningReplay | NoSignatures => {
            Effect::ChangesHint(0)
        }
        SystemAsUser | AlternateRoles | AssistantAfterTool | NullContent | FilledContent
        | OneCallPerStep | CallsAsText | NineCharCallIds | ShortCallIds | NoCallIds => {
            Effect::Reshapes
        }
        _ => Effect::Nothing,
    }
}

/// A keyword that moves into a description still reaches the model, but no call is held to it.
fn on_schemas(request: &Request<'_>) -> Effect {
    if request.tools.iter().any(|tool| tool.is_strict()) {
        Effect::TouchesDemand(0)
    } else {
        Effect::ChangesHint(0)
    }
}

fn effect_of_change(change: &Change, request: &Request<'_>) -> Effect {
    match change {
        Change::NoField(path) => {
            // On another wire, the member has the same name in another place.
            let name = path.rsplit('.').next();
            let mut unread = request.unread.iter();
            let moved = unread.find(|member| member.path.rsplit('.').next() == name);
            match request.body.get(path).or(moved.map(|member| member.json)) {
                Some(_) if path == "stream" => Effect::Nothing,
                Some(value) => Effect::ChangesHint(hash(value)),
                None => Effect::on_hints(request, &of_path(path)),
            }
        }
        Change::MostOutput(most) if request.max_output_tokens > Some(*most) => {
            Effect::on_hints(request, &[Member::Cap])
        }
        Change::NoKeyword(_) => on_schemas(request),
        Change::PlainTool(name) | Change::BareTool(name) | Change::NoTool(name) => {
            let mut tools = request.tools.iter();
            let tool = tools.find(|declared| names::flat_name(&declared.tool) == *name);
            let definition = tool.map(|tool| match tool.shape {
                Shape::Function { parameters, .. } | Shape::InGeminisTerms { parameters } => {
                    (tool.description.escaped(), parameters.0)
                }
                _ => (tool.description.escaped(), None),
            });
            Effect::TouchesDemand(hash(definition))
        }
        Change::MostTools(most) => Effect::on_demand(request.tools.len() as u64 > *most, ()),
        Change::NoAttachment(_) => Effect::TouchesDemand(0),
        Change::NoBeta(_) => Effect::ChangesHint(hash(&request.betas)),
        Change::StepAsText(_) => Effect::Reshapes,
        Change::MostOutput(_) | Change::OutputCap(_) | Change::SessionHeader(_) => Effect::Nothing,
    }
}

/// The hints that have this path on some wire.
fn of_path(path: &str) -> Vec<Member> {
    let hints = [
        &Member::SAMPLING[..],
        &[Member::ParallelCalls, Member::CacheKey],
    ]
    .concat();
    let has_it = |member: &Member| {
        let mut wires = Wire::ALL.into_iter();
        wires.any(|wire| member.paths(wire).contains(&path))
    };
    hints.into_iter().filter(has_it).collect()
}
