//! A request to a provider of the client's own wire, as the client's bytes with a few named edits.
//!
//! | Edited | In |
//! |---|---|
//! | The model, the wish for a stream, and the settings that a quirk names | `settings` |
//! | Our envelopes, ids and notes; call ids and attachments that the provider refuses | `history`, `items` |
//! | A whole history, list of tools or thinking setting that the provider needs in another shape | here |

mod history;
mod items;
mod settings;

use crate::conversation::envelope::Envelope;
use crate::conversation::{
    Change, Client, Item, Member, Notices, Quirk, Quirks, Request, Role, Section, Target, Toolbox,
    Wire,
};
use crate::fates;
use crate::json::{Object, lossy};
use crate::rebuilding::{Outgoing, Rebuilt};
use crate::repair::history::CallIdForm;
use crate::repair::tools;

/// These give a history or its tools another shape, which no small edit can do.
const RESHAPING: [Quirk; 14] = [
    Quirk::AssistantAfterTool,
    Quirk::SystemAsUser,
    Quirk::AlternateRoles,
    Quirk::NullContent,
    Quirk::FilledContent,
    Quirk::OneCallPerStep,
    Quirk::CallsAsText,
    Quirk::NoReasoningReplay,
    Quirk::NoSignatures,
    Quirk::InlineRefs,
    Quirk::PlainSchemas,
    Quirk::BareSchemas,
    Quirk::SchemaInPrompt,
    Quirk::SchemaInPromptWithTools,
];

/// `None` if the reply could then not be carried back, so that all must be translated.
pub(crate) fn request(request: &Request<'_>, target: &Target) -> Option<Outgoing> {
    let mut body = request.body.clone();
    let mut notices = Notices::default();
    let mut unseen = Vec::new();
    let mut rebuilt = Rebuilding::new(request, target);
    let sections = rebuilt.sections();

    settings::edit(&mut body, request, target);
    if sections.contains(&Section::Thinking) {
        let written = Object::of(&rebuilt.get().settings).unwrap_or_default();
        settings::replace_thinking(&mut body, &written, request.wire);
    }
    if sections.contains(&Section::History) || sections.contains(&Section::Tools) {
        let rebuilt = rebuilt.get();
        if !keeps_their_names(&rebuilt.tools) || request.is_in_codexs_terms {
            return None;
        }
        let content = lossy(rebuilt.content.as_bytes());
        let content = Object::of(&content)?;
        let mut take = |member: Member| {
            for path in member.paths(request.wire) {
                match content.get(path) {
                    Some(json) => body.set(path, json),
                    None => body.remove(path),
                }
            }
        };
        if sections.contains(&Section::Tools) {
            take(Member::Tools);
            notices.adopt(&rebuilt.of_tools);
        }
        if sections.contains(&Section::History) {
            take(Member::Instructions);
            take(Member::History);
            notices.adopt(&rebuilt.of_history);
            notices.add("wrote the history anew, in the shape that the provider takes");
            unseen = std::mem::take(&mut rebuilt.unseen);
        }
    }
    if !sections.contains(&Section::History) {
        unseen = history::edit(&mut body, request, target, &mut notices);
    }
    target.edit(request, &mut body);

    if sections.contains(&Section::Thinking) {
        fates::check_thinking(request, target, &body, &mut notices);
    }
    fates::declare_differences(request, &body, &mut notices);
    Some(Outgoing {
        body: body.to_body(&request.source),
        tools: match request.wire {
            Wire::Chat | Wire::Anthropic => tools::as_declared(request),
            Wire::Gemini | Wire::Responses => Toolbox(Default::default()),
        },
        notices,
        unseen,
    })
}

fn keeps_their_names(tools: &Toolbox) -> bool {
    let mut all = tools.0.iter();
    all.all(|(tool, function)| tool.name == function.wire_name)
}

/// The request as its encoder would write it, which is made only if some part of it is needed.
struct Rebuilding<'r, 'a> {
    request: &'r Request<'a>,
    target: &'r Target,
    made: Option<Rebuilt>,
}

impl<'r, 'a> Rebuilding<'r, 'a> {
    fn new(request: &'r Request<'a>, target: &'r Target) -> Self {
        Self {
            request,
            target,
            made: None,
        }
    }

    fn get(&mut self) -> &mut Rebuilt {
        self.made
            .get_or_insert_with(|| Rebuilt::of(self.request, self.target, true))
    }

    /// Those that cannot stay as the client wrote them.
    fn sections(&mut self) -> Vec<Section> {
        let (request, target) = (self.request, self.target);
        let mut sections = target.rebuilt.clone();
        if settings::has_unfit_thinking(request, target) {
            sections.push(Section::Thinking);
        }
        // OpenAI takes Codex's own forms, and after a refusal all is translated.
        if request.client == Client::Codex {
            sections.retain(|section| *section == Section::Thinking);
            return sections;
        }
        sections.extend(self.reshaped());
        if has_unfit_history(request, target) {
            sections.push(Section::History);
        }
        if is_for_an_imitation(request, target) && tools::has_an_unfit_schema(request) {
            sections.push(Section::Tools);
        }
        for member in request.unread.iter() {
            if target.quirks.has(Quirk::NoCacheMarks) && member.path.ends_with(".cache_control") {
                sections.extend(member.place.section());
            }
        }
        if fates::needs_state(request) && !target.has_schema_in_prompt(request) {
            sections.retain(|section| *section != Section::History);
        }
        sections
    }

    /// Those that this provider's quirks make a difference to.
    fn reshaped(&mut self) -> Vec<Section> {
        let (request, target) = (self.request, self.target);
        let is_at_work = |quirk: &Quirk| match quirk {
            Quirk::SchemaInPrompt | Quirk::SchemaInPromptWithTools => {
                target.has_schema_in_prompt(request)
            }
            // On this wire a small edit does it.
            Quirk::NoSignatures if request.wire == Wire::Responses => false,
            _ => target.quirks.has(*quirk),
        };
        if !RESHAPING.iter().any(is_at_work) && !target.changes.iter().any(Change::reshapes) {
            return Vec::new();
        }
        let mut plain = target.clone();
        plain.quirks = RESHAPING.into_iter().fold(plain.quirks, Quirks::without);
        plain.changes.retain(|change| !change.reshapes());
        let plain = Rebuilt::of(request, &plain, true).content;
        let plain = lossy(plain.as_bytes());
        let cured = lossy(self.get().content.as_bytes());
        let [plain, cured] = [&plain, &cured].map(|json| Object::of(json).unwrap_or_default());
        let differs = |member: Member| {
            let mut paths = member.paths(request.wire).iter();
            paths.any(|path| !is_same_json(plain.get(path), cured.get(path)))
        };
        let mut sections = Vec::new();
        if differs(Member::Instructions) || differs(Member::History) {
            sections.push(Section::History);
        }
        if differs(Member::Tools) {
            sections.push(Section::Tools);
        }
        sections
    }
}

/// Whatever the order of members and the blanks.
fn is_same_json(one: Option<&str>, other: Option<&str>) -> bool {
    let value = |json: Option<&str>| serde_json::from_str::<serde_json::Value>(json?).ok();
    one == other || value(one).is_some_and(|one| Some(one) == value(other))
}

/// An agent writes for its maker's servers, and here it is pointed at another that has the same wire.
fn is_for_an_imitation(request: &Request<'_>, target: &Target) -> bool {
    let is_imitated = match request.wire {
        Wire::Chat => true,
        Wire::Anthropic => !target.is_claude(),
        Wire::Gemini | Wire::Responses => false,
    };
    request.client == Client::Agent && is_imitated
}

fn has_unfit_history(request: &Request<'_>, target: &Target) -> bool {
    let issuer = target.issuer();
    let id_form = CallIdForm::of(target.quirks);
    let is_unfit = |item: &Item<'_>| match item {
        // Only a history that is written anew has a place for what such an envelope holds.
        Item::Reasoning {
            envelope: Some(sealed),
            ..
        } if request.wire != Wire::Responses => Envelope::open(sealed.escaped())
            .is_some_and(|envelope| issuer.accepts_state_of(&envelope.issuer)),
        Item::Call { id, .. } => id_form == CallIdForm::Kimi && !id_form.fits(id),
        _ => false,
    };
    // An agent that does not know that it talks to Claude would pay for its whole history at each step.
    let lacks_cache_marks = request.client == Client::Agent
        && request.wire == Wire::Chat
        && target.quirks.marks_cache()
        && !request
            .unread
            .iter()
            .any(|member| member.path.ends_with("cache_control"));
    // Claude Code writes system messages among the others, which only Claude takes.
    let is_of_the_system = |item: &Item<'_>| matches!(item, Item::Message(Role::Developer, _));
    let has_a_late_system_message = request.wire == Wire::Anthropic
        && is_for_an_imitation(request, target)
        && request.items.iter().skip(1).any(is_of_the_system);
    lacks_cache_marks || has_a_late_system_message || request.items.iter().any(is_unfit)
}
