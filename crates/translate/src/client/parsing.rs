//! What the parsers of all client wires share.

use std::borrow::Cow;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde::Deserialize;
use serde_json::value::RawValue;

use crate::conversation::{
    Declared, Effort, Holder, Notices, Others, Part, Request, Shape, ToolRef, ToolSource,
};
use crate::json::{Cursor, DEEPEST, Field, Text, is_object};

const MOST_STOP_SEQUENCES: usize = 64;
const LONGEST_STOP_SEQUENCE: usize = 1024;

#[derive(Debug, thiserror::Error)]
pub enum RequestError {
    #[error("the request is not UTF-8")]
    Encoding,
    #[error("the request is not valid on this route: {0}")]
    Shape(String),
    #[error("`{0}` is not supported: no conversation is stored here, so send the whole history")]
    NeedsState(&'static str),
    #[error("`{0}` is missing")]
    Missing(&'static str),
    #[error("{0} is not supported by this gateway")]
    Unsupported(String),
}

pub(super) fn source_of(bytes: &[u8]) -> Result<&str, RequestError> {
    let json = simdutf8::basic::from_utf8(bytes).map_err(|_| RequestError::Encoding)?;
    Ok(json.trim_start_matches('\u{feff}'))
}

/// Why the scan stopped. `expected` is for a request that is a JSON object.
pub(super) fn fault_in(source: &str, expected: &str) -> RequestError {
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
    /// As [`Self::fields_with`], and the members that have none of these names too.
    #[inline(always)]
    pub(super) fn fields_and_others<const N: usize>(
        &mut self,
        names: [&str; N],
        mut read: impl FnMut(&mut Self, &str) -> Option<Field<'a>>,
    ) -> Option<([Field<'a>; N], Others<'a>)> {
        let (mut fields, mut others) = ([Field::default(); N], Others::new());
        self.object(|cursor, name| {
            match names.iter().position(|known| *known == name) {
                Some(place) => fields[place] = read(cursor, name)?,
                None => others.extend(cursor.field()?.0.map(|value| (name.to_owned(), value))),
            }
            Some(())
        })?;
        Some((fields, others))
    }

    #[inline(always)]
    pub(super) fn flat<const N: usize>(
        &mut self,
        names: [&str; N],
    ) -> Option<([Field<'a>; N], Others<'a>)> {
        self.fields_and_others(names, |cursor, _| cursor.field())
    }
}

/// The members of a request or of its settings. Those that nobody takes are kept for a provider of the same wire.
#[derive(Default)]
pub(super) struct Settings<'a>(pub Others<'a>);

impl<'a> Settings<'a> {
    /// The last of that name counts.
    pub fn take(&mut self, name: &str) -> Field<'a> {
        let taken = self.0.extract_if(.., |(written, _)| written == name);
        Field(taken.last().map(|(_, value)| value))
    }

    pub fn typed<T: Deserialize<'a>>(&mut self, name: &str) -> Result<Option<T>, RequestError> {
        let parsed = self.take(name).0.map(serde_json::from_str).transpose();
        parsed.map_err(|error| RequestError::Shape(format!("in `{name}`, {error}")))
    }

    /// Zero is none.
    pub fn penalty(&mut self, name: &str) -> Result<Option<f64>, RequestError> {
        Ok(self.typed(name)?.filter(|penalty| *penalty != 0.0))
    }

    pub fn model(&mut self) -> Result<Option<Cow<'a, str>>, RequestError> {
        Ok(self
            .typed::<String>("model")?
            .filter(|model| !model.is_empty())
            .map(Cow::Owned))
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

    pub fn check_one_choice(&mut self, name: &str) -> Result<(), RequestError> {
        match self.typed::<u64>(name)? {
            Some(2..) => Err(RequestError::Unsupported(format!("`{name}` over 1"))),
            _ => Ok(()),
        }
    }

    /// The objects in this list.
    pub fn objects(&mut self, name: &str) -> Result<Vec<Self>, RequestError> {
        let field = self.take(name);
        let objects = field.0.map_or(Some(Vec::new()), |_| {
            field.scan(|cursor| cursor.items(|cursor| Some(Self(cursor.flat([])?.1))))
        });
        objects.ok_or_else(|| {
            RequestError::Shape(format!("in `{name}`, expected a list of JSON objects"))
        })
    }

    /// Empty unless this is an object.
    pub fn of(field: Field<'a>) -> Self {
        Self(field.scan(|cursor| cursor.flat([])).unwrap_or_default().1)
    }

    /// `written` are members that an encoder may add by itself, and that must not come twice.
    pub fn keep_the_rest(mut self, holder: Holder, written: &[&str], request: &mut Request<'a>) {
        self.0.retain(|(name, _)| !written.contains(&name.as_str()));
        request.kept.keep(holder, Some(""), self.0);
    }
}

pub(super) fn effort_named(name: Field<'_>, notices: &mut Notices) -> Option<Effort> {
    let name = name.string()?;
    let effort = Effort::from_name(&name);
    if effort.is_none() {
        notices.add(format!("left out the unknown reasoning effort {name:.40}"));
    }
    effort
}

pub(super) fn tool_named(name: Field<'_>) -> ToolRef<'_> {
    ToolRef {
        namespace: None,
        name: name.string().unwrap_or(Cow::Borrowed("unnamed_tool")),
    }
}

/// The name as [`Kept`](crate::conversation::Kept) knows it.
pub(super) fn anchor_of<'a>(tool: &ToolRef<'a>) -> Option<&'a str> {
    match tool.name {
        Cow::Borrowed(name) => Some(name),
        Cow::Owned(_) => None,
    }
}

/// Returns its anchor.
pub(super) fn declare<'a>(
    request: &mut Request<'a>,
    name: Field<'a>,
    description: Field<'a>,
    shape: Shape<'a>,
) -> Option<&'a str> {
    let tool = tool_named(name);
    let anchor = anchor_of(&tool);
    request.has_tool_list = true;
    request.tools.push(Declared {
        tool,
        description: description.text().unwrap_or_default(),
        shape,
        source: ToolSource::List,
    });
    anchor
}

/// For tools that a provider would run itself. With no other tool, the model would answer from
/// memory, and the client would take that for the tool's result.
pub(super) fn leave_out(
    request: &mut Request<'_>,
    of_servers: &[String],
) -> Result<(), RequestError> {
    for kind in of_servers {
        if request.tools.is_empty() {
            return Err(RequestError::Unsupported(format!(
                "the server tool {kind:.40}"
            )));
        }
        request
            .notices
            .add(format!("left out the server tool {kind:.40}"));
    }
    Ok(())
}

pub(super) fn note_in_place_of(kind: &str, notices: &mut Notices) -> Part<'static> {
    notices.add(format!("replaced content of type {kind:.40} with a note"));
    Part::note(&format!(
        "[Content of type {kind:.40} was left out: this model cannot take it.]"
    ))
}

pub(super) fn data_url(kind: Field<'_>, data: &Text<'_>) -> Text<'static> {
    let mut url = Text::plain(&format!(
        "data:{};base64,",
        kind.string().unwrap_or_default()
    ));
    url.append(data);
    url
}

/// A client keeps broken arguments byte for byte, and providers refuse them for the rest of the thread.
pub(super) fn arguments<'a>(request: &mut Request<'a>, field: Field<'a>) -> Text<'a> {
    let text = match (field.text(), field.0.unwrap_or_default()) {
        (Some(text), _) => text,
        (None, object) if object.starts_with('{') => return Text::plain(object),
        (None, other) => Text::plain(other),
    };
    if text.is_blank() {
        Text::plain("{}")
    } else if is_object(&text.decode()) {
        text
    } else {
        request
            .notices
            .add("wrapped an earlier call's broken arguments in a JSON object");
        wrapped("invalid_arguments", &text)
    }
}

pub(super) fn wrapped(key: &str, text: &Text<'_>) -> Text<'static> {
    Text::plain(&format!("{{\"{key}\":\"{}\"}}", text.escaped()))
}

/// Any model can read a text file. Other kinds go to the provider as they are.
pub(super) fn file<'a>(content: Text<'a>, name: Text<'a>) -> Part<'a> {
    let written = content.decode();
    if written.starts_with("http://") || written.starts_with("https://") {
        return Part::File { url: content, name };
    }
    let (kind, data) = written
        .split_once(";base64,")
        .unwrap_or(("data:application/pdf", &written));
    let text = STANDARD
        .decode(data)
        .ok()
        .and_then(|bytes| String::from_utf8(bytes).ok());
    match text.filter(|text| !text.starts_with("%PDF")) {
        Some(text) => Part::note(&format!("[The file {}]\n{text}", name.decode())),
        None => Part::File {
            url: Text::plain(&format!("{kind};base64,{data}")),
            name,
        },
    }
}
