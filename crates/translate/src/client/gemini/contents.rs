//! The `contents` and the `systemInstruction` of a `generateContent` request.

use std::borrow::Cow;
use std::collections::VecDeque;

use crate::client::parsing::{foreign, tool_named};
use crate::conversation::delta::MOST_CALLS;
use crate::conversation::{
    Attachment, Few, Input, Item, Part, Place, Request, Role, Source, gemini_signature,
};
use crate::json::{Cursor, Field, Text, camel_case};

const IN_CONTENTS: &str = "contents.parts";
const IN_RESPONSES: &str = "contents.parts.functionResponse.parts";
const IN_SYSTEM: &str = "systemInstruction.parts";
/// The parts that tell of a hosted tool's work.
const OF_HOSTED_TOOLS: [&str; 4] = [
    "executableCode",
    "codeExecutionResult",
    "toolCall",
    "toolResponse",
];

/// One part, of any kind.
#[derive(Default)]
struct RawPart<'a> {
    content: Content<'a>,
    is_thought: bool,
    signature: Field<'a>,
    written: &'a str,
}

#[derive(Default)]
enum Content<'a> {
    #[default]
    Nothing,
    Text(Text<'a>),
    /// The id, the name and the arguments.
    Call([Field<'a>; 3]),
    Response(Box<RawResponse<'a>>),
    Media(Box<Attachment<'a>>),
    OfHostedTool(&'static str),
    Unknown,
}

struct RawResponse<'a> {
    id: Field<'a>,
    name: Field<'a>,
    parts: Few<Part<'a>>,
}

/// Gives `take` the entries of a list, or a lone object, which Gemini reads as a list of one.
fn one_or_many<'a>(
    cursor: &mut Cursor<'a>,
    mut take: impl FnMut(&mut Cursor<'a>) -> Option<()>,
) -> Option<()> {
    match cursor.peek()? {
        b'[' => cursor.array(take),
        b'n' => cursor.value().map(drop),
        _ => take(cursor),
    }
}

fn scan_parts<'a>(
    cursor: &mut Cursor<'a>,
    request: &mut Request<'a>,
    holder: &'static str,
) -> Option<Few<RawPart<'a>>> {
    let mut parts = Few::new();
    one_or_many(cursor, |cursor| {
        let mut part = RawPart::default();
        part.written = cursor.span(|cursor| {
            cursor.object(|cursor, name| part.scan_member(cursor, request, holder, name))
        })?;
        parts.push(part);
        Some(())
    })?;
    Some(parts)
}

impl<'a> RawPart<'a> {
    fn scan_member(
        &mut self,
        cursor: &mut Cursor<'a>,
        request: &mut Request<'a>,
        holder: &str,
        name: &str,
    ) -> Option<()> {
        if cursor.peek()? == b'n' {
            return cursor.value().map(drop);
        }
        let name = camel_case(name);
        match &*name {
            "text" => self.content = Content::Text(cursor.field()?.text()?),
            "thought" => self.is_thought = cursor.field()?.is_true(),
            "thoughtSignature" => self.signature = cursor.field()?,
            "functionCall" => {
                let path = "contents.parts.functionCall";
                let call = cursor.flat_in_history(request, path, ["id", "name", "args"])?;
                self.content = Content::Call(call);
            }
            "functionResponse" => {
                self.content = Content::Response(Box::new(scan_response(cursor, request)?))
            }
            "inlineData" | "fileData" => {
                let media = scan_media(cursor, request, &format!("{holder}.{name}"))?;
                self.content = Content::Media(Box::new(media));
            }
            _ => {
                let json = cursor.value()?;
                match OF_HOSTED_TOOLS.into_iter().find(|kind| *kind == name) {
                    Some(kind) => self.content = Content::OfHostedTool(kind),
                    None => request.unread.add(Place::History, holder, &name, json),
                }
                if matches!(self.content, Content::Nothing) {
                    self.content = Content::Unknown;
                }
            }
        }
        Some(())
    }

    /// `None` for a thought, and for a part that holds nothing but a signature.
    fn into_part(self) -> Option<Part<'a>> {
        match self.content {
            _ if self.is_thought => None,
            Content::Nothing => None,
            Content::Text(text) => Some(Part::Text(text)),
            Content::Media(mut attachment) => {
                attachment.written = self.written;
                Some(Part::Attachment(attachment))
            }
            _ => Some(foreign(self.written)),
        }
    }
}

fn scan_media<'a>(
    cursor: &mut Cursor<'a>,
    request: &mut Request<'a>,
    path: &str,
) -> Option<Attachment<'a>> {
    let names = ["mimeType", "mime_type", "data", "fileUri", "file_uri"];
    let [kind, snake_kind, data, address, snake_address] =
        cursor.flat_in_history(request, path, names)?;
    let address = address.text().or(snake_address.text());
    let inline = data.text().map(Source::Inline);
    let source = inline.or(address.map(Source::Address));
    let mut attachment = Attachment {
        stated_type: kind.string().or(snake_kind.string()),
        ..Attachment::new(source.unwrap_or(Source::Foreign), "")
    };
    attachment.is_image = attachment.media_type().starts_with("image/");
    Some(attachment)
}

fn scan_response<'a>(
    cursor: &mut Cursor<'a>,
    request: &mut Request<'a>,
) -> Option<RawResponse<'a>> {
    let mut attached = None;
    let mut output = Field::default();
    let mut member_count = 0;
    let [id, name, whole, _] = cursor.in_history(
        request,
        "contents.parts.functionResponse",
        ["id", "name", "response", "parts"],
        |cursor, request, name| match name {
            "parts" => cursor.nested(&mut attached, |cursor| {
                scan_parts(cursor, request, IN_RESPONSES)
            }),
            "response" if cursor.peek()? == b'{' => {
                let written = cursor.span(|cursor| {
                    [output] = cursor.fields_with(["output"], |cursor, _| {
                        member_count += 1;
                        cursor.field()
                    })?;
                    Some(())
                });
                written.map(|json| Field(Some(json)))
            }
            _ => cursor.field(),
        },
    )?;
    // An object that holds only the output stands for that.
    let result = match output.text() {
        Some(text) if member_count == 1 => Part::Text(text),
        _ => Part::note(whole.0.unwrap_or_default()),
    };
    let mut parts: Few<_> = [result].into();
    parts.extend(
        attached
            .into_iter()
            .flatten()
            .filter_map(RawPart::into_part)
            .map(|part| part.held_by(IN_RESPONSES)),
    );
    Some(RawResponse { id, name, parts })
}

/// What is remembered from one turn to the next while the contents are read.
#[derive(Default)]
pub(super) struct Contents<'a> {
    /// The last reply's calls, each as its name and id. A result with no id answers the first of its name.
    unanswered: VecDeque<(Cow<'a, str>, Cow<'a, str>)>,
}

/// A turn's role and parts.
fn scan_turn<'a>(
    cursor: &mut Cursor<'a>,
    request: &mut Request<'a>,
    holder: &str,
    parts_holder: &'static str,
) -> Option<(Field<'a>, Few<RawPart<'a>>)> {
    let mut parts = None;
    let [role, _] = cursor.in_history(
        request,
        holder,
        ["role", "parts"],
        |cursor, request, name| match name {
            "parts" => cursor.nested(&mut parts, |cursor| {
                scan_parts(cursor, request, parts_holder)
            }),
            _ => cursor.field(),
        },
    )?;
    Some((role, parts.unwrap_or_default()))
}

impl<'a> Contents<'a> {
    pub fn scan_system(
        cursor: &mut Cursor<'a>,
        request: &mut Request<'a>,
    ) -> Option<Few<Part<'a>>> {
        if cursor.peek()? == b'"' {
            return Some([Part::Text(cursor.field()?.text()?)].into());
        }
        let holder = "systemInstruction";
        let (_, parts) = scan_turn(cursor, request, holder, IN_SYSTEM)?;
        // An instruction is nobody's thought, however it is marked.
        let as_part = |part| {
            RawPart {
                is_thought: false,
                ..part
            }
            .into_part()
        };
        Some(
            parts
                .into_iter()
                .filter_map(as_part)
                .map(|part| part.held_by(IN_SYSTEM))
                .collect(),
        )
    }

    pub fn scan(&mut self, cursor: &mut Cursor<'a>, request: &mut Request<'a>) -> Option<()> {
        one_or_many(cursor, |cursor| {
            let (role, parts) = scan_turn(cursor, request, "contents", IN_CONTENTS)?;
            let role = match role.0 {
                Some(r#""model""#) => Role::Assistant,
                _ => Role::User,
            };
            self.add_turn(role, parts, request);
            Some(())
        })
    }

    fn add_turn(&mut self, role: Role, raw_parts: Few<RawPart<'a>>, request: &mut Request<'a>) {
        let mut parts = Few::new();
        for raw in raw_parts {
            add_signature(raw.signature, request);
            match raw.content {
                Content::Call(call) => self.add_call(call, request),
                Content::Response(response) => self.add_result(*response, request),
                Content::OfHostedTool(kind) => request.items.push(Item::Foreign {
                    kind: kind.into(),
                    written: raw.written,
                }),
                _ => parts.extend(raw.into_part()),
            }
        }
        // The words of a reply and its calls belong to one step, in any order.
        if !parts.is_empty() {
            request.items.push(Item::Message(role, parts));
        }
    }

    fn add_call(&mut self, [id, name, args]: [Field<'a>; 3], request: &mut Request<'a>) {
        if matches!(
            request.items.last(),
            Some(Item::Output { .. } | Item::Message(Role::User, _))
        ) {
            self.unanswered.clear();
        }
        let id = id
            .string()
            .unwrap_or_else(|| format!("call_{}", request.items.len()).into());
        let tool = tool_named(name);
        if self.unanswered.len() < MOST_CALLS {
            self.unanswered.push_back((tool.name.clone(), id.clone()));
        }
        request.items.push(Item::Call {
            id,
            tool,
            input: Input::Arguments(args),
        });
    }

    fn add_result(&mut self, response: RawResponse<'a>, request: &mut Request<'a>) {
        let id = response.id.string();
        let name = response.name.string().unwrap_or_default();
        let by_id = self
            .unanswered
            .iter()
            .position(|(_, call_id)| Some(call_id) == id.as_ref());
        let place = by_id.or_else(|| {
            self.unanswered
                .iter()
                .position(|(called, _)| *called == name)
        });
        let call_id = place
            .and_then(|place| self.unanswered.remove(place))
            .map(|(_, id)| id)
            .or(id)
            .unwrap_or(name);
        request.items.push(Item::Output {
            call_id,
            parts: response.parts,
            is_error: false,
        });
    }
}

/// A signature is a provider's own, or holds our envelopes.
fn add_signature<'a>(signature: Field<'a>, request: &mut Request<'a>) {
    let Some(text) = signature.string() else {
        return;
    };
    let envelopes = gemini_signature::envelopes_in(&text);
    let mut envelopes: Vec<_> = envelopes
        .iter()
        .map(|envelope| Some(Text::plain(envelope)))
        .collect();
    if envelopes.is_empty() {
        envelopes.push(None);
    }
    for envelope in envelopes {
        request.items.push(Item::Reasoning {
            envelope,
            readable: Vec::new(),
            record: signature,
        });
    }
}
