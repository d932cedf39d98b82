//! The members of a request that its parser has no place for. Each is given a fate in `fates`.

use super::Section;

/// No real client comes near this. Past it, a request can only go to a provider of its own wire.
const MOST_MEMBERS: usize = 512;

/// Each such path once, with its first value that says something.
#[derive(Clone, Default)]
pub(crate) struct Unread<'a> {
    members: Vec<UnreadMember<'a>>,
    pub is_overfull: bool,
}

#[derive(Clone)]
pub(crate) struct UnreadMember<'a> {
    /// With dots between the names. Lists are passed over.
    pub path: String,
    pub json: &'a str,
    pub place: Place,
}

/// The part of a request that a member stands in.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Place {
    /// Outside any list, so that its path says exactly where it is.
    Settings,
    /// In a setting that an encoder writes in a form of its own, such as the output format.
    Apart,
    History,
    Tools,
}

impl Place {
    pub fn section(self) -> Option<Section> {
        match self {
            Self::Settings | Self::Apart => None,
            Self::History => Some(Section::History),
            Self::Tools => Some(Section::Tools),
        }
    }
}

impl<'a> Unread<'a> {
    /// `holder` is the path of the object that has the member, and empty for the request itself.
    pub fn add(&mut self, place: Place, holder: &str, name: &str, json: &'a str) {
        let says_nothing = |json: &str| matches!(json, "false" | "[]" | "{}" | "\"\"");
        if json == "null" {
            return;
        }
        let dot = if holder.is_empty() { "" } else { "." };
        let is_it = |member: &&mut UnreadMember<'a>| {
            let rest = member.path.strip_prefix(holder);
            rest.and_then(|rest| rest.strip_prefix(dot)) == Some(name)
        };
        if let Some(known) = self.members.iter_mut().find(is_it) {
            if says_nothing(known.json) {
                known.json = json;
            }
        } else if self.members.len() < MOST_MEMBERS {
            let path = format!("{holder}{dot}{name}");
            self.members.push(UnreadMember { path, json, place });
        } else {
            self.is_overfull = true;
        }
    }

    pub fn iter(&self) -> impl Iterator<Item = &UnreadMember<'a>> {
        self.members.iter()
    }

    pub fn get(&self, path: &str) -> Option<&'a str> {
        let member = self.members.iter().find(|member| member.path == path)?;
        Some(member.json)
    }
}
