"""The rule: each member of a request arrives, is refused by its name, or is declared."""

import json
import re
from dataclasses import dataclass

import meaning
from provider import NEWS, WORD
from shapes import fault_in

# Members that only hold a conversation together.
FRAMING = {"type", "role", "index", "id", "call_id", "tool_call_id", "tool_use_id", "status"}
EARLIER_REASONING = ("thinking", "redacted_thinking", "reasoning")
# What may not merely be declared. A kind of part, item or tool ends in its type. A ban on parallel calls
# is not here, since the gateway holds the reply to it.
DEMANDS = {
    "chat": r"""tools\.(function|custom)(\.(name|parameters))? | functions(\.(name|parameters))? | web_search_options
        | tool_choice | function_call | response_format(\.json_schema\.schema)?
        | max_tokens | max_completion_tokens | store | moderation | modalities | audio | n | logprobs
        | messages\.content(\.(text|image_url|input_audio|file))? | messages\.tool_calls""",
    "responses": r"""tools\.<.*> | tools\.(name|parameters) | tool_choice | text\.format(\.schema)?
        | max_output_tokens | max_tool_calls | store | storage_routing | moderation | background
        | previous_response_id | conversation | prompt | instructions
        | input\.<(message|function_call|function_call_output|item_reference)>
        | input\.(content|output)\.<(input_.*|output_text)>""",
    "anthropic": r"""tools\.<.*> | tools\.(name|input_schema) | mcp_servers | tool_choice
        | output_config\.format | max_tokens | inference_geo | container | system
        | messages\.content(\.content)?\.<(text|image|document|search_result|tool_use|tool_result|container_upload)>""",
    "gemini": r"""tools\.\w+ | tools\.functionDeclarations\.(name|parameters|parametersJsonSchema)
        | toolConfig\.functionCallingConfig | store | safetySettings | modelArmorConfig | cachedContent
        | generationConfig\.(maxOutputTokens|response(Json)?Schema|responseMimeType|responseModalities)
        | generationConfig\.(candidateCount|routingConfig|responseLogprobs)
        | (contents|systemInstruction)\.parts\.(text|inlineData|fileData|functionCall|functionResponse)""",
}
# Their effect is on the reply, or is what a provider does anyway.
UNSEEN_BY_THE_PROVIDER = r"""generationConfig\.thinkingConfig\.includeThoughts
    | (response_format\.json_schema|text\.format)\.strict | .*\.mimeType | systemInstruction\.parts\.thought"""
IDLE_IF_EMPTY = {"storage_routing", "container", "modelArmorConfig", "routingConfig"}
CODEXS_TOOLS = {"custom", "namespace", "tool_search"}
CODEXS_ITEMS = {"additional_tools", "agent_message", "compaction_trigger"}
# Values that say what the API does when the member is left out. So does `false`, unless it is here.
DEFAULTS = {
    "n": [1],
    "candidateCount": [1],
    "parallel_tool_calls": [True],
    "modalities": [["text"]],
    "responseModalities": [["TEXT"]],
    "responseMimeType": ["text/plain"],
    "response_format": [{"type": "text"}],
    "format": [{"type": "text"}],
    "tool_choice": [{"type": "auto"}],
    "functionCallingConfig": [{"mode": "AUTO"}, {"mode": "MODE_UNSPECIFIED"}],
    "truncation": ["disabled"],
    "caller": [{"type": "direct"}],
    "allowed_callers": [["direct"]],
    "execution": ["client"],
    "parameters": [{"type": "OBJECT"}],
}


@dataclass
class Node:
    """A value in a request. `names` are the paths that cover it: its own, and those above it."""

    key: str
    value: object
    path: str
    names: frozenset
    is_reasoning: bool


@dataclass
class Exchange:
    """One request with all that came of it. `sent` has the bodies that the provider got."""

    client: object
    provider: object
    body: dict
    streams: bool
    status: int
    declared: list
    text: str
    sent: list

    @property
    def refused(self):
        """The paths that a refusal names."""
        return re.findall(r"`([^`]+)` is not supported", self.text) if self.status == 400 else []

    @property
    def is_carried_as_it_came(self):
        items = [item for item in self.body.get("input", []) if isinstance(item, dict)]
        tools = [tool for holder in [self.body, *items] for tool in holder.get("tools", []) if isinstance(tool, dict)]
        is_codexs = {tool.get("type") for tool in tools if tool.get("execution") != "server"} & CODEXS_TOOLS
        is_codexs |= {item.get("type") for item in items} & CODEXS_ITEMS
        return self.client.name == self.provider.name and not (self.client.name == "responses" and is_codexs)


def nodes(value, key="", path="", names=frozenset(), is_reasoning=False):
    if isinstance(value, list):
        yield Node(key, value, path, names, is_reasoning)
        for entry in value:
            yield from nodes(entry, key, path, names, is_reasoning)
    elif isinstance(value, dict):
        kind = value.get("type")
        is_a_turn = path.startswith(("messages", "input", "contents"))
        is_reasoning |= is_a_turn and (kind in EARLIER_REASONING or value.get("thought") is True)
        if isinstance(kind, str):
            names |= {f"{path}.{kind}"}
            yield Node(key, value, f"{path}.<{kind}>", names, is_reasoning)
        yield Node(key, value, path, names, is_reasoning)
        for name, member in value.items():
            below = f"{path}.{name}" if path else name
            yield from nodes(member, name, below, names | {below}, is_reasoning or name == "thoughtSignature")
    else:
        yield Node(key, value, path, names, is_reasoning)


def is_exempt(node):
    in_a_turn = node.path.startswith(("messages.", "input.", "contents.", "systemInstruction."))
    is_framing = node.key in FRAMING and (in_a_turn or node.key == "type")
    return node.is_reasoning or is_framing or node.path == "stream_options.include_usage"


def asks_for_nothing(key, value):
    if key in DEFAULTS and any(value == each and type(value) is type(each) for each in DEFAULTS[key]):
        return True
    if isinstance(value, list):
        return all(asks_for_nothing(key, entry) for entry in value)
    if [value] in DEFAULTS.get(key, []) or (value == {} and key in IDLE_IF_EMPTY):
        return True
    if key == "safetySettings":
        return value.get("threshold") in ("OFF", "BLOCK_NONE")
    if value is False:
        return key != "parallel_tool_calls"
    return isinstance(value, str) and bool(re.fullmatch(r"(?i)auto|default|.*unspecified", value))


def faults(exchange, values):
    """All that is wrong with an exchange, in words that are the same for faults of one kind."""
    if exchange.status != 200:
        yield from of_a_refusal(exchange)
        return
    if len(exchange.sent) != 1:
        yield f"the provider was asked {len(exchange.sent)} times"
        return
    yield from of_the_reply(exchange)
    if exchange.is_carried_as_it_came:
        yield from of_the_same_wire(exchange)
    else:
        yield from of_the_members(exchange, values)
        yield from of_the_meaning(exchange)


def rules_out_the_answer(body):
    """The mock always answers with the same object, which a schema that was made up may not allow."""
    schema = body.get("generationConfig", {}).get("responseSchema", {})
    is_of_an_object = schema.get("type", "OBJECT") in ("OBJECT", "TYPE_UNSPECIFIED")
    return not is_of_an_object or "enum" in schema or "required" in schema


def of_a_refusal(exchange):
    error = json.loads(exchange.text)
    if fault := fault_in(error, exchange.client.error, takes_more=True):
        yield f"the error does not fit the SDK: {fault}"
    if exchange.is_carried_as_it_came:
        yield f"refused on its own wire: {error['error']['message']:.120}"
    elif "does not fit the schema" in exchange.text and rules_out_the_answer(exchange.body):
        return
    elif not exchange.refused:
        yield f"HTTP {exchange.status} names no member: {error['error']['message']:.120}"
    elif exchange.sent:
        yield f"{exchange.refused[0]} was refused after the provider was asked"
    names = {name for node in nodes(exchange.body) for name in node.names}
    for path in exchange.refused:
        if path not in names:
            yield f"{path} was refused, and is not in the request"
        elif path in (exchange.client.turns, "tools", "generationConfig"):
            yield f"{path} was refused as a whole"


def of_the_reply(exchange):
    client = exchange.client
    if exchange.streams:
        lines = [line[5:].strip() for line in exchange.text.splitlines() if line.startswith("data:")]
        parts = [(json.loads(line), client.event) for line in lines if line != "[DONE]"]
    else:
        parts = [(json.loads(exchange.text), client.reply)]
    for part, shape in parts:
        if part.get("type") != "ping" and (fault := fault_in(part, shape, takes_more=True)):
            yield f"the reply does not fit the SDK: {part.get('type', '')} {fault}"
    is_sealed = "compaction_trigger" in json.dumps(exchange.body)
    if WORD not in exchange.text and not is_sealed:
        yield "the model's answer is not in the reply"
    if exchange.is_carried_as_it_came and not all(news in exchange.text for news in NEWS.values()):
        yield "the reply lost a member that is new"


def of_the_same_wire(exchange):
    def comparable(body):
        body = {key: value for key, value in body.items() if key not in ("model", "stream")}
        if exchange.client.name == "chat":
            body["stream_options"] = body.get("stream_options", {}) | {"include_usage": True}
        return body

    asked, sent = comparable(exchange.body), comparable(exchange.sent[0])
    for key in asked | sent:
        if asked.get(key) != sent.get(key):
            yield f"{key} was changed on its own wire"
    if exchange.declared:
        yield f"{exchange.declared} was declared on its own wire"


def of_the_members(exchange, values):
    sent = json.dumps(exchange.sent[0])
    # Which tiers there are is for the provider to say.
    written = {key: value for key, value in exchange.sent[0].items() if key != "service_tier"}
    if fault := fault_in(written, exchange.provider.request, takes_more=False):
        yield f"the provider's request does not fit the SDK: {fault}"
    for node in nodes(exchange.body):
        if is_exempt(node) or node.path.endswith(".propertyOrdering"):
            continue
        if named := node.names & set(exchange.declared):
            if is_a_demand(exchange, node):
                yield f"{node.path} is a demand, and was only declared as {min(named)}"
            continue
        is_fixed = isinstance(node.value, str) and node.value.endswith("0x") and node.value[:-2].isalpha()
        for mark in (values.mark_of(node.key), node.value if is_fixed else values.mark_of(node.value)):
            if mark and mark not in sent:
                yield f"{re.sub(r'mk[0-9]+x', '*', node.path)} was lost in silence"


def is_a_demand(exchange, node):
    is_listed = re.fullmatch(DEMANDS[exchange.client.name], node.path, re.VERBOSE)
    if not is_listed or asks_for_nothing(node.key, node.value):
        return False
    # The gateway holds the reply to a schema that it can only tell in the prompt.
    is_a_format = re.search(r"format|response(Json)?Schema|responseMimeType", node.path)
    return not (is_a_format and "JSON" in json.dumps(exchange.sent[0]))


def of_the_meaning(exchange):
    """A value that is somewhere in the provider's request may still be in the wrong place."""
    ours, theirs = exchange.client.name, exchange.provider.name
    body, sent = exchange.body, exchange.sent[0]
    for name in meaning.PLACES:
        path, value = meaning.setting(ours, body, name)
        if path and path not in exchange.declared and meaning.setting(theirs, sent, name)[1] != value:
            yield f"{path} is not the provider's {name}"
    path, _ = meaning.first_at(body, meaning.SCHEMAS[ours])
    is_declared = path and any(f"{path}.".startswith(f"{name}.") for name in exchange.declared)
    if path and not is_declared and not meaning.first_at(sent, meaning.SCHEMAS[theirs])[0]:
        yield f"{path} is not the provider's schema"
    must_call, names = meaning.calling(ours, body)
    is_forced, offered = meaning.calling(theirs, sent)
    is_limited = names != meaning.functions(ours, body)
    if must_call != is_forced or (is_limited and names != offered):
        yield "the choice of tool has changed"
    if meaning.thinking_is_off(ours, body) and not meaning.thinking_is_off(theirs, sent):
        # Claude thinks only when it is asked to.
        if theirs != "anthropic" or "thinking" in sent:
            yield "thinking is no longer off"
    if meaning.may_store(theirs, sent) and not meaning.may_store(ours, body):
        yield "the provider may store what it was not asked to"


def needs_a_control(exchange, node, values):
    """Whether only a second request, without this member, can show that the member had an effect."""
    if exchange.status != 200 or exchange.is_carried_as_it_came or len(exchange.sent) != 1:
        return False
    inside = list(nodes(node.value, node.key))
    is_marked = any(values.mark_of(each.value) or values.mark_of(each.key) for each in inside)
    is_empty = all(isinstance(each.value, (dict, list)) for each in inside) and node.path.count("tools.") == 0
    is_the_same = any((each.key, each.value) == (node.key, node.value) for each in nodes(exchange.sent[0]))
    is_named = any(name == node.path or name.startswith(f"{node.path}.") for name in exchange.declared)
    is_named |= bool(node.names & set(exchange.declared))
    is_plain = is_exempt(node) or asks_for_nothing(node.key, node.value)
    is_plain |= bool(re.fullmatch(UNSEEN_BY_THE_PROVIDER, node.path, re.VERBOSE))
    # `of_the_meaning` judges this one.
    is_plain |= node.path == "tool_choice" and "allowed_tools" in str(node.value)
    return not (is_marked or is_empty or is_the_same or is_named or is_plain)


def have_one_fate(one, other):
    """Whether the provider and the client's headers show no difference between two requests."""

    def fate(exchange):
        # The key is made from the request's bytes.
        sent = [{key: body[key] for key in body if key != "prompt_cache_key"} for body in exchange.sent]
        names = sorted(name.replace("_", "").lower() for name in exchange.declared + exchange.refused)
        return exchange.status, sent, names

    return fate(one) == fate(other)
