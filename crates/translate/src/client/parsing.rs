//! What the parsers of all client wires share.
//!
//! A parser loses nothing: a member that it has no place for goes into the request's `unread`.

use std::borrow::Cow;

use serde::Deserialize;
use serde_json::value::RawValue;

use crate::conversation::{
    Attachment, Declared, Effort, Hosted, Part, Place, Request, Shape, Source, ToolRef, ToolSource,
    Wire,
};
use crate::json::{Cursor, DEEPEST, Field, Text, camel_case};

const MOST_STOP_SEQUENCES: usize = 64;
const LONGEST_STOP_SEQUENCE: usize = 1024;

#[derive(Debug, thiserror::Error)]
pub enum RequestError {
    #[error("the request is not UTF-8")]
    Encoding,
    #[error("the request is not valid on this route: {0}")]
    Shape(String),
    #[error("`{0}` is missing")]
    Missing(&'static str),
}

/// Reads a request in one pass. `read` gets each of the `large` members, and the others come back
/// as settings. `expected` says what the large ones must look like.
pub(super) fn scan_body<'a>(
    wire: Wire,
    bytes: &'a [u8],
    large: &[&str],
    expected: &str,
    mut read: impl FnMut(&mut Cursor<'a>, &mut Request<'a>, &str) -> Option<()>,
) -> Result<(Request<'a>, Settings<'a>), RequestError> {
    let source = simdutf8::basic::from_utf8(bytes).map_err(|_| RequestError::Encoding)?;
    let source = source.trim_start_matches('\u{feff}');
    let mut request = Request {
        wire,
        size: bytes.len(),
        ..Request::default()
    };
    let mut settings = Settings::new(wire, Place::Settings, String::new());
    let mut repeated = None;
    let scanned = Cursor::whole(source, |cursor| {
        cursor.object(|cursor, name| {
            let json = if large.contains(&name) && cursor.peek()? != b'n' {
                if request.body.has(name) {
                    repeated = Some(name.to_owned());
                    return None;
                }
                cursor.span(|cursor| read(cursor, &mut request, name))?
            } else {
                let json = cursor.value()?;
                settings.push(name, json);
                json
            };
            request.body.insert(name, json);
            Some(())
        })
    });
    match (scanned, repeated) {
        (Some(()), _) => Ok((request, settings)),
        (None, Some(name)) => Err(RequestError::Shape(format!("it has `{name}` twice"))),
        (None, None) => Err(fault_in(source, expected)),
    }
}

/// Why the scan stopped. `expected` is for a request that is a JSON object.
fn fault_in(source: &str, expected: &str) -> RequestError {
    let nesting = Cursor::depth_at_fault(source);
    RequestError::Shape(match serde_json::from_str::<&RawValue>(source) {
        _ if nesting > DEEPEST => {
            format!("its nesting is over the recursion limit of {DEEPEST} levels")
        }
        Err(error) => error.to_string(),
        Ok(value) if !value.get().starts_with('{') => "expected a JSON object".to_owned(),
        Ok(_) => format!("expected {expected}"),
    })
}

impl<'a> Cursor<'a> {
    /// The next object of a history, whose path is `holder`. `read` gets the members that have one
    /// of these names.
    #[inline(always)]
    pub(super) fn in_history<const N: usize>(
        &mut self,
        request: &mut Request<'a>,
        holder: &str,
        names: [&str; N],
        mut read: impl FnMut(&mut Self, &mut Request<'a>, &str) -> Option<Field<'a>>,
    ) -> Option<[Field<'a>; N]> {
        let mut fields = [Field::default(); N];
        self.object(|cursor, name| {
            match names.iter().position(|known| *known == name) {
                Some(place) => fields[place] = read(cursor, request, name)?,
                None => {
                    let json = cursor.value()?;
                    request.unread.add(Place::History, holder, name, json);
                }
            }
            Some(())
        })?;
        Some(fields)
    }

    /// The same for an object with nothing to read inside its members.
    #[inline(always)]
    pub(super) fn flat_in_history<const N: usize>(
        &mut self,
        request: &mut Request<'a>,
        holder: &str,
        names: [&str; N],
    ) -> Option<[Field<'a>; N]> {
        self.in_history(request, holder, names, |cursor, _, _| cursor.field())
    }

    /// What `read` makes of the next value, and that value as it was written.
    #[inline(always)]
    pub(super) fn with_span<T>(
        &mut self,
        read: impl FnOnce(&mut Self) -> Option<T>,
    ) -> Option<(T, &'a str)> {
        let mut made = None;
        let written = self.span(|cursor| read(cursor).map(|value| made = Some(value)))?;
        Some((made?, written))
    }
}

/// The members of a small object, to be taken one by one. The rest must be [left](Self::leave).
pub(super) struct Settings<'a> {
    wire: Wire,
    place: Place,
    path: String,
    members: Vec<(String, &'a str)>,
    /// The whole object.
    pub written: &'a str,
}

impl<'a> Settings<'a> {
    fn new(wire: Wire, place: Place, path: String) -> Self {
        Self {
            wire,
            place,
            path,
            members: Vec::new(),
            written: "",
        }
    }

    fn push(&mut self, name: &str, json: &'a str) {
        let name = match self.wire {
            Wire::Gemini => camel_case(name).into_owned(),
            _ => name.to_owned(),
        };
        self.members.push((name, json));
    }

    /// The members of `object`, whose path is `path`. `None` unless it is an object.
    pub fn of(wire: Wire, place: Place, path: String, object: Field<'a>) -> Option<Self> {
        let mut settings = Self::new(wire, place, path);
        settings.written = object.0?;
        object.scan(|cursor| {
            cursor.object(|cursor, name| cursor.value().map(|json| settings.push(name, json)))
        })?;
        Some(settings)
    }

    fn path_of(&self, name: &str) -> String {
        if self.path.is_empty() {
            return name.to_owned();
        }
        format!("{}.{name}", self.path)
    }

    /// A member, which stays to be taken or left. The last of that name counts.
    pub fn peek(&self, name: &str) -> Field<'a> {
        let member = self.members.iter().rfind(|(written, _)| written == name);
        Field(member.map(|(_, json)| *json).filter(|json| *json != "null"))
    }

    pub fn take(&mut self, name: &str) -> Field<'a> {
        let field = self.peek(name);
        self.members.retain(|(written, _)| written != name);
        field
    }

    /// Takes a member only if `read` can make something of it.
    pub fn take_if<T>(
        &mut self,
        name: &str,
        read: impl FnOnce(Field<'a>) -> Option<T>,
    ) -> Option<T> {
        let value = read(self.peek(name))?;
        self.take(name);
        Some(value)
    }

    /// Takes a member that is an object. Otherwise the result is empty.
    pub fn object(&mut self, name: &str) -> Self {
        let (wire, place) = (self.wire, self.place);
        let path = self.path_of(name);
        self.take_if(name, |object| Self::of(wire, place, path.clone(), object))
            .unwrap_or_else(|| Self::new(wire, place, path))
    }

    /// Takes a list of tools, or on Gemini's wire a single one.
    pub fn tools(&mut self, name: &str) -> Result<Vec<Self>, RequestError> {
        let list = self.take(name);
        let entries = match list.0 {
            None => Some(Vec::new()),
            Some(one) if one.starts_with('{') && self.wire == Wire::Gemini => Some(vec![list]),
            Some(_) => list.scan(|cursor| cursor.items(Cursor::field)),
        };
        let as_tool = |entry| Self::of(self.wire, Place::Tools, self.path_of(name), entry);
        entries
            .and_then(|entries| entries.into_iter().map(as_tool).collect())
            .ok_or_else(|| {
                RequestError::Shape(format!(
                    "in `{name}`, expected a list of tools, each a JSON object"
                ))
            })
    }

    pub fn is_empty(&self) -> bool {
        self.members.is_empty()
    }

    /// Takes all that is left.
    pub fn drain(&mut self) -> Vec<(String, &'a str)> {
        std::mem::take(&mut self.members)
    }

    pub fn typed<T: Deserialize<'a>>(&mut self, name: &str) -> Result<Option<T>, RequestError> {
        let parsed = self.take(name).0.map(serde_json::from_str).transpose();
        parsed.map_err(|error| RequestError::Shape(format!("in `{name}`, {error}")))
    }

    /// Zero is none.
    pub fn penalty(&mut self, name: &str) -> Result<Option<f64>, RequestError> {
        Ok(self.typed(name)?.filter(|penalty| *penalty != 0.0))
    }

    /// Some servers take a negative number for no cap. That is left unread.
    pub fn cap(&mut self, name: &str) -> Result<Option<u64>, RequestError> {
        if self.peek(name).parse::<i64>().is_some_and(|cap| cap < 0) {
            return Ok(None);
        }
        self.typed(name)
    }

    pub fn model(&mut self) -> Result<Option<Cow<'a, str>>, RequestError> {
        Ok(self
            .typed::<String>("model")?
            .filter(|model| !model.is_empty())
            .map(Cow::Owned))
    }

    /// A name that we do not know is left unread.
    pub fn effort(&mut self, name: &str) -> Option<Effort> {
        self.take_if(name, |level| Effort::from_name(&level.string()?))
    }

    /// One, or a list.
    pub fn stop_sequences(&mut self, name: &str) -> Result<Vec<String>, RequestError> {
        let field = self.take(name);
        let list = field.0.map_or(Some(Vec::new()), |_| {
            field.parse().or_else(|| Some(vec![field.parse()?]))
        });
        let fits = |list: &Vec<String>| {
            list.len() <= MOST_STOP_SEQUENCES
                && list.iter().all(|one| one.len() <= LONGEST_STOP_SEQUENCE)
        };
        let expected = || {
            RequestError::Shape(format!(
                "in `{name}`, expected at most {MOST_STOP_SEQUENCES} strings of up to {LONGEST_STOP_SEQUENCE} bytes"
            ))
        };
        Ok(list
            .filter(fits)
            .ok_or_else(expected)?
            .into_iter()
            .filter(|one| !one.is_empty())
            .collect())
    }

    /// Hands the members that nobody took to the request's `unread`.
    pub fn leave(self, request: &mut Request<'a>) {
        for (name, json) in self.members.into_iter().rev() {
            request.unread.add(self.place, &self.path, &name, json);
        }
    }

    /// The same for an object that an encoder writes in a form of its own, which its members
    /// cannot simply be added to.
    pub fn leave_apart(mut self, request: &mut Request<'a>) {
        self.place = Place::Apart;
        self.leave(request);
    }
}

impl Request<'_> {
    /// Takes in one of the ways to ask for thinking. "Off" wins, and otherwise the first.
    pub(super) fn think(&mut self, member: &'static str, effort: Option<Effort>) {
        let Some(effort) = effort else { return };
        if self.effort.is_none() || effort == Effort::None {
            self.effort = Some(effort);
            self.thinking_member = member;
        }
    }

    pub(super) fn think_for(&mut self, member: &'static str, tokens: Option<u64>) {
        if self.effort.is_none() {
            self.thinking_budget = tokens.filter(|tokens| *tokens > 0);
        }
        self.think(member, tokens.map(Effort::of_budget));
    }
}

pub(super) fn tool_named(name: Field<'_>) -> ToolRef<'_> {
    ToolRef {
        namespace: None,
        name: name.string().unwrap_or(Cow::Borrowed("unnamed_tool")),
    }
}

/// Adds a function whose name and description are in `tool`, and leaves the rest of that.
pub(super) fn declare<'a>(request: &mut Request<'a>, mut tool: Settings<'a>, shape: Shape<'a>) {
    request.has_tool_list = true;
    request.tools.push(Declared {
        tool: tool_named(tool.take("name")),
        description: tool.take("description").text().unwrap_or_default(),
        shape,
        source: ToolSource::List,
    });
    tool.leave(request);
}

pub(super) fn host<'a>(request: &mut Request<'a>, kind: &str, written: impl Into<Cow<'a, str>>) {
    request.hosted_tools.push(Hosted {
        holder: "tools",
        kind: format!("{kind:.60}"),
        written: written.into(),
    });
}

pub(super) fn foreign(written: &str) -> Part<'_> {
    Part::Attachment(Box::new(Attachment::new(Source::Foreign, written)))
}

pub(super) fn image<'a>(url: Text<'a>, detail: Field<'a>, written: &'a str) -> Part<'a> {
    Part::Attachment(Box::new(Attachment {
        is_image: true,
        detail: detail.string(),
        ..Attachment::at(url, written)
    }))
}

/// `content` is an address, a data URL or bare base64.
pub(super) fn file<'a>(content: Text<'a>, name: Field<'a>, written: &'a str) -> Part<'a> {
    let has_a_scheme = content.escaped().bytes().take(32).any(|byte| byte == b':');
    let attachment = if has_a_scheme {
        Attachment::at(content, written)
    } else {
        Attachment::new(Source::Inline(content), written)
    };
    Part::Attachment(Box::new(Attachment {
        name: name.text(),
        ..attachment
    }))
}

/// A sound in OpenAI's form: base64, and the ending that its file would have.
pub(super) fn audio<'a>(data: Text<'a>, format: Field<'a>, written: &'a str) -> Part<'a> {
    let stated_type = match format.string().as_deref() {
        Some("mp3") => "audio/mpeg".to_owned(),
        other => format!("audio/{:.20}", other.unwrap_or("wav")),
    };
    Part::Attachment(Box::new(Attachment {
        stated_type: Some(stated_type.into()),
        ..Attachment::new(Source::Inline(data), written)
    }))
}
