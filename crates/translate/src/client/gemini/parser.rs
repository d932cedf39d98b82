//! A `generateContent` request, parsed without copying its text. Names may be in snake case too.

use std::borrow::Cow;
use std::collections::VecDeque;

use super::{schema, signature};
use crate::client::parsing::{
    RequestError, Settings, anchor_of, arguments, data_url, declare, effort_named, fault_in, file,
    leave_out, note_in_place_of, source_of, tool_named,
};
use crate::conversation::delta::MOST_CALLS;
use crate::conversation::{
    Call, Effort, Few, Format, Holder, Item, Others, Part, Request, Role, Shape, ToolChoice,
    ToolRef, Wire,
};
use crate::json::{Cursor, Field, Text, raw};

pub(super) fn camel_case(name: &str) -> Cow<'_, str> {
    let Some((first, rest)) = name.split_once('_') else {
        return name.into();
    };
    let capitalised = |word: &str| {
        word.chars()
            .take(1)
            .flat_map(char::to_uppercase)
            .chain(word.chars().skip(1))
            .collect::<String>()
    };
    rest.split('_')
        .fold(first.to_owned(), |name, word| name + &capitalised(word))
        .into()
}

fn in_camel_case(Settings(members): Settings<'_>) -> Settings<'_> {
    Settings(
        members
            .into_iter()
            .map(|(name, value)| (camel_case(&name).into_owned(), value))
            .collect(),
    )
}

fn settings_in(field: Field<'_>) -> Settings<'_> {
    in_camel_case(Settings::of(field))
}

pub(crate) fn parse(bytes: &[u8]) -> Result<Request<'_>, RequestError> {
    let source = source_of(bytes)?;
    let mut history = History {
        request: Request {
            wire: Wire::Gemini,
            size: bytes.len(),
            ..Request::default()
        },
        unanswered: VecDeque::new(),
    };
    let mut contents = None;
    let scanned = Cursor::whole(source, |cursor| {
        cursor.fields_and_others(["contents"], |cursor, _| {
            cursor.nested(&mut contents, |cursor| {
                cursor.array(|cursor| history.scan_content(cursor))
            })
        })
    });
    let (_, others) = scanned.ok_or_else(|| {
        fault_in(
            source,
            "`contents` as a list of objects, each with a list of parts",
        )
    })?;
    let (mut settings, mut request) = (in_camel_case(Settings(others)), history.request);
    if contents.is_none() {
        // `countTokens` may wrap a whole request.
        let inner = settings
            .take("generateContentRequest")
            .0
            .filter(|inner| !inner.contains("ontentRequest\""));
        return parse(inner.ok_or(RequestError::Missing("contents"))?.as_bytes());
    }
    let [parts] = settings.take("systemInstruction").fields(["parts"]);
    let system = parts
        .scan(|cursor| cursor.items(|cursor| cursor.fields(["text"])))
        .unwrap_or_default();
    request.items.insert(
        0,
        Item::Message(
            Role::Developer,
            system
                .into_iter()
                .filter_map(|[text]| text.text())
                .map(Part::Text)
                .collect(),
        ),
    );
    request.needs_state = settings.take("cachedContent").0.map(|_| "cachedContent");
    read_config(settings_in(settings.take("generationConfig")), &mut request)?;
    read_tools(settings.objects("tools")?, &mut request)?;
    read_choice(
        settings_in(settings_in(settings.take("toolConfig")).take("functionCallingConfig")),
        &mut request,
    );
    settings.keep_the_rest(Holder::Body, &["model"], &mut request);
    Ok(request)
}

fn read_config<'a>(
    mut config: Settings<'a>,
    request: &mut Request<'a>,
) -> Result<(), RequestError> {
    config.check_one_choice("candidateCount")?;
    request.max_output_tokens = config.typed("maxOutputTokens")?;
    request.temperature = config.typed("temperature")?;
    request.top_p = config.typed("topP")?;
    request.presence_penalty = config.penalty("presencePenalty")?;
    request.frequency_penalty = config.penalty("frequencyPenalty")?;
    request.stop_sequences = config.stop_sequences("stopSequences")?;

    let mut thinking = settings_in(config.take("thinkingConfig"));
    request.hides_reasoning = thinking.take("includeThoughts").0 != Some("true");
    // A budget of -1 leaves it to the model.
    let by_budget = thinking
        .take("thinkingBudget")
        .parse()
        .map(Effort::of_budget);
    request.effort =
        effort_named(thinking.take("thinkingLevel"), &mut request.notices).or(by_budget);

    let written = Field(
        config
            .take("responseJsonSchema")
            .0
            .or(config.take("responseSchema").0),
    );
    let schema = schema::rewritten(written).map(|schema| Cow::Owned(raw(&schema)));
    request.format = match config.take("responseMimeType").string().as_deref() {
        Some("application/json") => Some(Format {
            name: None,
            strict: None,
            schema,
        }),
        None | Some("text/plain") => None,
        Some(other) => {
            return Err(RequestError::Unsupported(format!(
                "a response of the type {other:.40}"
            )));
        }
    };
    config.keep_the_rest(Holder::Config, &["responseSchema"], request);
    Ok(())
}

fn read_tools<'a>(
    groups: Vec<Settings<'a>>,
    request: &mut Request<'a>,
) -> Result<(), RequestError> {
    let mut of_servers = Vec::new();
    for mut group in groups.into_iter().map(in_camel_case) {
        for mut function in group
            .objects("functionDeclarations")?
            .into_iter()
            .map(in_camel_case)
        {
            let shape = match (
                function.take("parametersJsonSchema"),
                schema::rewritten(function.take("parameters")),
            ) {
                (Field(None), Some(schema)) => Shape::Rewritten {
                    parameters: schema.to_string(),
                },
                (parameters, _) => Shape::Function {
                    parameters,
                    strict: false,
                },
            };
            let anchor = declare(
                request,
                function.take("name"),
                function.take("description"),
                shape,
            );
            request.kept.keep(Holder::Function, anchor, function.0);
        }
        of_servers.extend(group.0.into_iter().map(|(kind, _)| kind));
    }
    leave_out(request, &of_servers)
}

fn read_choice<'a>(mut calling: Settings<'a>, request: &mut Request<'a>) {
    let allowed = calling
        .take("allowedFunctionNames")
        .scan(|cursor| cursor.items(|cursor| cursor.field().map(tool_named)));
    let allowed: Option<Vec<ToolRef<'a>>> = allowed.filter(|allowed| !allowed.is_empty());
    request.tool_choice = match (
        calling
            .take("mode")
            .string()
            .unwrap_or_default()
            .to_uppercase()
            .as_str(),
        allowed.as_deref(),
    ) {
        ("NONE", _) => ToolChoice::None,
        ("ANY", Some([only])) => ToolChoice::Named(only.clone()),
        ("ANY", _) => ToolChoice::Required,
        _ => ToolChoice::Auto,
    };
    request.allowed_tools = allowed;
}

#[derive(Default)]
struct RawPart<'a> {
    text: Field<'a>,
    is_thought: bool,
    signature: Field<'a>,
    /// The id, the name and the arguments.
    call: Option<[Field<'a>; 3]>,
    /// This and the next are boxed, as each turn has a list of parts.
    response: Option<Box<RawResponse<'a>>>,
    /// The type in both spellings, the data, and the address in both spellings.
    media: Option<Box<[Field<'a>; 5]>>,
    others: Others<'a>,
}

struct RawResponse<'a> {
    id: Field<'a>,
    name: Field<'a>,
    result: Part<'a>,
    parts: Vec<RawPart<'a>>,
}

fn scan_part<'a>(cursor: &mut Cursor<'a>) -> Option<RawPart<'a>> {
    let mut part = RawPart::default();
    cursor.object(|cursor, name| {
        match name {
            "text" => part.text = cursor.field()?,
            "thought" => part.is_thought = cursor.value()? == "true",
            "thoughtSignature" | "thought_signature" => part.signature = cursor.field()?,
            "functionCall" | "function_call" => {
                cursor.nested(&mut part.call, |cursor| {
                    cursor.fields(["id", "name", "args"])
                })?;
            }
            "functionResponse" | "function_response" => {
                cursor.nested(&mut part.response, |cursor| {
                    scan_response(cursor).map(Box::new)
                })?;
            }
            "inlineData" | "inline_data" | "fileData" | "file_data" => {
                cursor.nested(&mut part.media, |cursor| {
                    cursor
                        .fields(["mimeType", "mime_type", "data", "fileUri", "file_uri"])
                        .map(Box::new)
                })?;
            }
            _ => part
                .others
                .extend(cursor.field()?.0.map(|value| (name.to_owned(), value))),
        }
        Some(())
    })?;
    Some(part)
}

fn scan_response<'a>(cursor: &mut Cursor<'a>) -> Option<RawResponse<'a>> {
    let (mut parts, mut members) = (None, None);
    let [id, name, whole] =
        cursor.fields_with(["id", "name", "response"], |cursor, name| match name {
            "parts" => cursor.nested(&mut parts, |cursor| cursor.items(scan_part)),
            "response" if cursor.peek()? == b'{' => cursor
                .span(|cursor| cursor.flat(["output"]).map(|read| members = Some(read)))
                .map(|json| Field(Some(json))),
            _ => cursor.field(),
        })?;
    // An object that holds only the output stands for that.
    let output = members
        .filter(|(_, others)| others.is_empty())
        .and_then(|([output], _)| output.text());
    let result = output.map_or_else(|| Part::note(whole.0.unwrap_or_default()), Part::Text);
    Some(RawResponse {
        id,
        name,
        result,
        parts: parts.unwrap_or_default(),
    })
}

/// A request while its contents are read.
struct History<'a> {
    request: Request<'a>,
    /// The last reply's calls, each as its name and id. A result with no id answers the first of its name.
    unanswered: VecDeque<(Cow<'a, str>, Cow<'a, str>)>,
}

impl<'a> History<'a> {
    fn scan_content(&mut self, cursor: &mut Cursor<'a>) -> Option<()> {
        let mut raw_parts = None;
        let [role] = cursor.fields_with(["role"], |cursor, name| match name {
            "parts" => cursor.nested(&mut raw_parts, |cursor| cursor.items(scan_part)),
            _ => cursor.field(),
        })?;
        let role = if role.0 == Some(r#""model""#) {
            Role::Assistant
        } else {
            Role::User
        };
        let mut parts = Few::new();
        for mut raw in raw_parts.unwrap_or_default() {
            for envelope in raw
                .signature
                .string()
                .iter()
                .flat_map(|signature| signature::envelopes_in(signature))
            {
                self.request.items.push(Item::Reasoning {
                    envelope: Some(Text::plain(&envelope)),
                    readable: Vec::new(),
                });
            }
            match (raw.call, raw.response.take()) {
                (Some(call), _) => self.add_call(call, raw.others),
                (_, Some(response)) => self.add_result(*response),
                _ if raw.is_thought => {}
                _ => parts.extend(self.part(raw)),
            }
        }

        // The words of a reply and its calls belong to one step, in any order.
        self.request
            .items
            .extend((!parts.is_empty()).then(|| Item::Message(role, parts)));
        Some(())
    }

    fn add_call(&mut self, [id, name, args]: [Field<'a>; 3], others: Others<'a>) {
        if matches!(
            self.request.items.last(),
            Some(Item::Output { .. } | Item::Message(Role::User, _))
        ) {
            self.unanswered.clear();
        }
        let id = id
            .string()
            .unwrap_or_else(|| format!("call_{}", self.request.items.len()).into());
        let call = Call {
            id,
            tool: tool_named(name),
            arguments: arguments(&mut self.request, args),
        };
        self.request
            .kept
            .keep(Holder::Call, anchor_of(&call.tool), others);
        if self.unanswered.len() < MOST_CALLS {
            self.unanswered
                .push_back((call.tool.name.clone(), call.id.clone()));
        }
        self.request.items.push(Item::Call(call));
    }

    fn add_result(&mut self, response: RawResponse<'a>) {
        let (id, name) = (
            response.id.string(),
            response.name.string().unwrap_or_default(),
        );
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
        let attached: Vec<_> = response
            .parts
            .into_iter()
            .filter_map(|raw| self.part(raw))
            .collect();
        self.request.items.push(Item::Output {
            call_id,
            parts: [response.result].into_iter().chain(attached).collect(),
        });
    }

    fn part(&mut self, raw: RawPart<'a>) -> Option<Part<'a>> {
        if let Some(text) = raw.text.text() {
            self.request
                .kept
                .keep(Holder::Part, Some(text.escaped()), raw.others);
            return Some(Part::Text(text));
        }
        let Some([kind, snake_kind, data, address, snake_address]) = raw.media.as_deref().copied()
        else {
            return raw
                .others
                .first()
                .map(|(kind, _)| note_in_place_of(kind, &mut self.request.notices));
        };
        let kind = Field(kind.0.or(snake_kind.0));
        let url = match data.text() {
            Some(data) if data.escaped().contains(['-', '_']) => data_url(
                kind,
                &Text::plain(&signature::in_standard_alphabet(&data.decode())),
            ),
            Some(data) => data_url(kind, &data),
            None => address.text().or(snake_address.text())?,
        };
        let is_an_image = kind.string().is_some_and(|kind| kind.starts_with("image/"));
        Some(if is_an_image {
            Part::Image { url, detail: None }
        } else {
            file(url, Text::plain("file"))
        })
    }
}
