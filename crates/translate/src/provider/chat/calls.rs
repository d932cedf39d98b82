//! Puts streamed fragments together into calls, however a provider numbers and repeats them.

use serde_json::value::RawValue;

use super::chunk::Fragment;
use crate::conversation::Failure;
use crate::conversation::delta::{WireCall, allow_calls};
use crate::json::{Pieces, is_object, to_json};

#[derive(Default)]
struct Partial {
    index: Option<i64>,
    call: WireCall,
    pieces: Pieces,
    first_length: usize,
    last_start: usize,
    members: Option<Members>,
}

type Members = indexmap::IndexMap<String, Box<RawValue>>;

/// The calls of one reply, while their fragments come in.
#[derive(Default)]
pub(crate) struct Calls(Vec<Partial>);

impl Calls {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn bytes(&self) -> usize {
        self.0.iter().map(|partial| partial.call.bytes()).sum()
    }

    pub fn open(&mut self, index: Option<i64>, id: String, name: String) -> Result<(), Failure> {
        allow_calls(self.0.len() + 1)?;
        self.0.push(Partial {
            index,
            call: WireCall {
                id,
                name,
                ..WireCall::default()
            },
            ..Partial::default()
        });
        Ok(())
    }

    /// Adds to the arguments of the latest call at this index.
    pub fn append(&mut self, index: Option<i64>, piece: &str) {
        self.0
            .iter_mut()
            .rfind(|partial| partial.index == index)
            .into_iter()
            .for_each(|partial| partial.append(piece));
    }

    /// `alone`: the fragment cannot continue a call, as it is part of a whole message.
    pub(super) fn add(&mut self, fragment: Fragment<'_>, alone: bool) -> Result<(), Failure> {
        let (id, name) = (
            fragment.id.string().unwrap_or_default(),
            fragment.name.string().unwrap_or_default(),
        );
        let index = fragment.index.parse();
        let text = fragment.arguments.text();
        let written = text.as_ref().map_or_else(
            || fragment.arguments.0.unwrap_or_default(),
            |text| text.escaped(),
        );
        let known = if alone {
            None
        } else {
            self.continued_by(index, &id, &name, written)
        };
        if known.is_none() {
            if id.is_empty() && name.is_empty() && written.is_empty() {
                return Ok(());
            }
            self.open(index, String::new(), String::new())?;
        }
        let at = known.unwrap_or(self.0.len() - 1);
        let partial = &mut self.0[at];
        if partial.call.id.is_empty() {
            partial.call.id = id.into_owned();
        }
        if !partial.call.name.ends_with(&*name) {
            partial.call.name = if name.starts_with(&partial.call.name) {
                name.into_owned()
            } else {
                format!("{}{name}", partial.call.name)
            };
        }
        if let Some(signature) = fragment.extra_content.to_raw() {
            partial.call.signature.get_or_insert(signature);
        }
        match (
            &text,
            text.is_none()
                .then(|| fragment.arguments.parse::<Members>())
                .flatten(),
        ) {
            (Some(text), _) => {
                let piece = partial.pieces.decode(text);
                partial.append(&piece);
            }
            (None, Some(members)) => partial.merge(members),
            (None, None) => partial.append(written),
        }
        Ok(())
    }

    fn continued_by(
        &self,
        index: Option<i64>,
        id: &str,
        name: &str,
        arguments: &str,
    ) -> Option<usize> {
        let in_place = |partial: &Partial| index.is_none() || partial.index == index;
        let has_id = |partial: &Partial| !id.is_empty() && partial.call.id == id;
        let by_id = self
            .0
            .iter()
            .rposition(|partial| in_place(partial) && has_id(partial));
        // A fragment with no name opens no call, so its id outranks its index.
        let by_id = by_id.or_else(|| {
            self.0
                .iter()
                .rposition(|partial| name.is_empty() && has_id(partial))
        });
        let at = by_id.or_else(|| self.0.iter().rposition(in_place))?;
        let call = &self.0[at].call;
        if name.is_empty() || call.name.is_empty() {
            return Some(at);
        }
        let new_id = !id.is_empty() && !call.id.is_empty() && call.id != id;
        let has_arguments = !call.arguments.is_empty() || self.0[at].members.is_some();
        let opens = arguments.trim_start().starts_with('{');
        let continues = match (new_id, call.name == name) {
            (false, true) => true,
            // Some relays make up an id for every fragment.
            (true, true) if opens || arguments.is_empty() => {
                (opens || has_arguments) && index.is_some() && !self.0[at].is_closed()
            }
            (true, true) => true,
            // A name may itself come in pieces, before any arguments.
            (false, false) => !has_arguments && arguments.is_empty() && index.is_some(),
            (true, false) => false,
        };
        continues.then_some(at)
    }

    /// Whether a call's arguments have plainly not ended.
    pub fn has_open_arguments(&self) -> bool {
        self.0.iter().any(|partial| {
            partial.members.is_none() && !partial.call.arguments.trim_end().ends_with('}')
        })
    }

    pub fn finish(&mut self) -> Vec<WireCall> {
        self.0.sort_by_key(|partial| partial.index);
        self.0.drain(..).flat_map(Partial::finish).collect()
    }
}

impl Partial {
    fn append(&mut self, piece: &str) {
        if !piece.is_empty() {
            self.last_start = self.call.arguments.len();
            if self.last_start == 0 {
                self.first_length = piece.len();
            }
            self.call.arguments.push_str(piece);
        }
    }

    fn is_closed(&self) -> bool {
        self.members.is_some() || is_object(&self.call.arguments)
    }

    /// Arguments sent as objects add up, until a member comes again: that starts another object.
    fn merge(&mut self, members: Members) {
        if let Some(earlier) = self
            .members
            .take_if(|known| members.keys().any(|name| known.contains_key(name)))
        {
            self.append(&to_json(&earlier));
        }
        self.members.get_or_insert_default().extend(members);
    }

    fn finish(mut self) -> Vec<WireCall> {
        if let Some(members) = self
            .members
            .take()
            .filter(|members| !members.is_empty() || self.call.arguments.is_empty())
        {
            // The object wins over pieces of text that make none.
            if !self.call.arguments.ends_with('}') {
                self.call.arguments.clear();
            }
            self.append(&to_json(&members));
        }
        if !self.call.arguments.trim().is_empty() && !is_object(&self.call.arguments) {
            let mut readings = self.readings().into_iter();
            if let Some(first) = readings.next() {
                let name = self.call.name.clone();
                let more = readings.map(|arguments| WireCall {
                    name: name.clone(),
                    arguments,
                    ..WireCall::default()
                });
                return std::iter::once(WireCall {
                    arguments: first,
                    ..self.call
                })
                .chain(more)
                .collect();
            }
        }
        vec![self.call]
    }

    /// What joined text that is not one object can stand for: several objects, or snapshots of one.
    fn readings(&self) -> Vec<String> {
        let joined = &self.call.arguments;
        let values: Result<Vec<&RawValue>, _> = serde_json::Deserializer::from_str(joined)
            .into_iter()
            .collect();
        if let Ok(values) = values
            .as_ref()
            .map(|values| values.iter().map(|value| value.get()))
            && values.clone().all(|value| value.starts_with('{'))
        {
            let mut objects: Vec<_> = values.collect();
            objects.dedup_by(|later, earlier| {
                let is_snapshot = holds_all_of(later, earlier);
                if is_snapshot && !holds_all_of(earlier, later) {
                    *earlier = *later;
                }
                is_snapshot || *later == "{}"
            });
            return objects.into_iter().map(str::to_owned).collect();
        }
        let (first, last) = (&joined[..self.first_length], &joined[self.last_start..]);
        if last.starts_with(first) && is_object(last) {
            vec![last.to_owned()]
        } else {
            Vec::new()
        }
    }
}

fn holds_all_of(object: &str, other: &str) -> bool {
    let [object, other] =
        [object, other].map(serde_json::from_str::<serde_json::Map<String, serde_json::Value>>);
    object.is_ok_and(|object| {
        other.is_ok_and(|other| {
            other
                .iter()
                .all(|(name, value)| object.get(name) == Some(value))
        })
    })
}
