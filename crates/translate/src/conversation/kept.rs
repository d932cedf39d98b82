//! The members of a request that only its own wire has, such as cache marks. A provider on that wire gets them back.

use foldhash::HashMap;

use crate::json::Writer;

const CACHE_MARK: &str = "cache_control";

/// Members, each as it was written.
pub(crate) type Others<'a> = Vec<(String, &'a str)>;

/// The kind of object that they stood in.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Holder {
    Body,
    Config,
    Tool,
    Function,
    Message,
    Part,
    Call,
    Result,
}

/// An object is known by one of its strings: a part by its text, a call or a tool by its name. The
/// repairs move such strings about without copying them, so the address says which one it is.
#[derive(Default)]
pub(crate) struct Kept<'a> {
    members: HashMap<(Holder, usize), Others<'a>>,
    /// The client chooses where the cache is marked.
    pub has_cache_marks: bool,
    /// One of its marks was on something that is rebuilt, such as an image.
    pub has_lost_a_mark: bool,
}

fn address(holder: Holder, anchor: &str) -> (Holder, usize) {
    (
        holder,
        if matches!(holder, Holder::Body | Holder::Config) {
            0
        } else {
            anchor.as_ptr().addr()
        },
    )
}

impl<'a> Kept<'a> {
    /// `anchor` is `None` if the object has no string that is borrowed from the request.
    pub fn keep(&mut self, holder: Holder, anchor: Option<&str>, others: Others<'a>) {
        if others.is_empty() {
            return;
        }
        let is_marked = others.iter().any(|(name, _)| name == CACHE_MARK);
        self.has_cache_marks |= is_marked;
        match anchor {
            Some(anchor) => drop(self.members.insert(address(holder, anchor), others)),
            None => self.has_lost_a_mark |= is_marked,
        }
    }

    pub fn of(&self, holder: Holder, anchor: &str) -> &[(String, &'a str)] {
        self.members
            .get(&address(holder, anchor))
            .map_or(&[], Vec::as_slice)
    }
}

/// What one provider gets of them.
#[derive(Clone, Copy)]
pub(crate) struct Passed<'k> {
    /// `None` if it speaks another wire, or has refused optional members.
    pub kept: Option<&'k Kept<'k>>,
    pub takes_cache_marks: bool,
}

impl Passed<'_> {
    pub fn has_cache_marks(self) -> bool {
        self.takes_cache_marks && self.kept.is_some_and(|kept| kept.has_cache_marks)
    }

    pub fn has(self, holder: Holder, anchor: &str) -> bool {
        self.kept
            .is_some_and(|kept| !kept.of(holder, anchor).is_empty())
    }

    pub fn is_marked(self, holder: Holder, anchor: &str) -> bool {
        self.kept.is_some_and(|kept| {
            kept.of(holder, anchor)
                .iter()
                .any(|(name, _)| name == CACHE_MARK)
        })
    }

    pub fn write(self, object: &mut Writer, holder: Holder, anchor: &str) {
        for (name, value) in self.kept.map_or(&[][..], |kept| kept.of(holder, anchor)) {
            if self.takes_cache_marks || name != CACHE_MARK {
                object.name(name).raw(value);
            }
        }
    }
}
