//! A request written anew for its provider: repaired, encoded, and with a fate for each member.

use crate::conversation::{Member, Notices, Place, Request, Target, Toolbox, UnseenImage};
use crate::fates;
use crate::json::{Body, Object, Writer, lossy};
use crate::provider::{self, Prepared};
use crate::repair::{history, tools};

/// What a provider is sent, however it was made.
pub(crate) struct Outgoing {
    pub body: Body,
    pub tools: Toolbox,
    pub notices: Notices,
    pub unseen: Vec<UnseenImage>,
}

/// The parts of a request as an encoder writes them.
pub(crate) struct Rebuilt {
    /// An object with the instructions, the history and the tools.
    pub content: Writer,
    /// An object with all other members.
    pub settings: String,
    pub tools: Toolbox,
    pub of_history: Notices,
    pub of_tools: Notices,
    pub unseen: Vec<UnseenImage>,
}

impl Rebuilt {
    /// `is_reply_carried`: the parts go into the client's own body.
    pub fn of(request: &Request<'_>, target: &Target, is_reply_carried: bool) -> Self {
        let mut of_tools = Notices::default();
        let tools = tools::lower(request, target, &mut of_tools);
        let hosted_tools = fates::hosted_tools(request, target, is_reply_carried, &mut of_tools);
        let mut of_history = Notices::default();
        of_history.adopt(&request.notices);
        let mut conversation =
            history::repair(request, &target.issuer(), &tools, target, &mut of_history);
        let unseen = std::mem::take(&mut conversation.unseen);
        for (place, notices) in [
            (Place::History, &mut of_history),
            (Place::Tools, &mut of_tools),
        ] {
            fates::place_unread(place, request, target, &mut Object::default(), notices);
        }

        let prepared = Prepared {
            request,
            conversation: &conversation,
            tools: &tools,
            hosted_tools: &hosted_tools,
            effort: request.effort.and_then(|wanted| target.effort_for(wanted)),
            target,
        };
        let mut content = Writer::for_request(request.size);
        content.object(|body| provider::write_content(body, &prepared));
        let mut settings = Writer::with_capacity(512);
        settings.object(|body| provider::write_settings(body, &prepared));
        Self {
            content,
            settings: lossy(settings.as_bytes()).into_owned(),
            tools,
            of_history,
            of_tools,
            unseen,
        }
    }
}

pub(crate) fn whole(request: &Request<'_>, target: &Target) -> Outgoing {
    let rebuilt = Rebuilt::of(request, target, false);
    let mut notices = rebuilt.of_tools;
    notices.adopt(&rebuilt.of_history);
    let mut settings = Object::of(&rebuilt.settings).unwrap_or_default();
    for place in [Place::Settings, Place::Apart] {
        fates::place_unread(place, request, target, &mut settings, &mut notices);
    }

    let is_content = |path: &str| {
        let name = path.split('.').next().unwrap_or(path);
        [Member::Instructions, Member::History, Member::Tools]
            .iter()
            .any(|member| member.paths(target.wire).contains(&name))
    };
    let mut edited = target
        .left_out()
        .chain(target.extra_body.keys().map(String::as_str));
    let mut content = rebuilt.content;
    let body = if edited.any(is_content) {
        let content = lossy(content.as_bytes());
        let mut body = Object::of(&content).unwrap_or_default();
        body.overlay(&settings);
        target.edit(request, &mut body);
        fates::check_settings(request, target, &body, &mut notices);
        body.to_bytes()
    } else {
        // The long members are then not read again.
        target.edit(request, &mut settings);
        fates::check_settings(request, target, &settings, &mut notices);
        content.extend_object(|body| settings.write_members(body));
        content.finish()
    };
    Outgoing {
        body: body.into(),
        tools: rebuilt.tools,
        notices,
        unseen: rebuilt.unseen,
    }
}
