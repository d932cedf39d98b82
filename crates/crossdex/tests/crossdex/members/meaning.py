"""What a request asks for, read from each wire as its maker documents it."""

# Where each wire has the settings that carry over as they are.
PLACES = {
    "cap": {
        "chat": ["max_completion_tokens", "max_tokens"],
        "responses": ["max_output_tokens"],
        "anthropic": ["max_tokens"],
        "gemini": ["generationConfig.maxOutputTokens"],
    },
    "temperature": {"gemini": ["generationConfig.temperature"]},
    "top_p": {"gemini": ["generationConfig.topP"]},
    "top_k": {"gemini": ["generationConfig.topK"]},
    "seed": {"gemini": ["generationConfig.seed"]},
    "presence_penalty": {"gemini": ["generationConfig.presencePenalty"]},
    "frequency_penalty": {"gemini": ["generationConfig.frequencyPenalty"]},
}
SCHEMAS = {
    "chat": ["response_format.json_schema.schema"],
    "responses": ["text.format.schema"],
    "anthropic": ["output_config.format.schema"],
    "gemini": ["generationConfig.responseJsonSchema", "generationConfig.responseSchema"],
}


def at(body, path):
    for key in path.split("."):
        body = body.get(key) if isinstance(body, dict) else None
    return body


def first_at(body, paths):
    """The first of the paths that has a value, and that value."""
    return next(((path, at(body, path)) for path in paths if at(body, path) is not None), (None, None))


def setting(wire, body, name):
    return first_at(body, PLACES[name].get(wire, [name]))


def functions(wire, body):
    """The names of the tools that the client runs."""
    tools = body.get("tools", [])
    if wire == "gemini":
        tools = [function for tool in tools for function in tool.get("functionDeclarations", [])]
    if wire == "chat":
        tools = [tool.get("function", {}) for tool in tools] + body.get("functions", [])
    return [tool["name"] for tool in tools if "name" in tool]


def calling(wire, body):
    """Whether the model must call a tool, and the functions that it may call."""
    offered = functions(wire, body)
    if wire == "gemini":
        config = at(body, "toolConfig.functionCallingConfig") or {}
        mode = config.get("mode")
        return mode == "ANY", [] if mode == "NONE" else config.get("allowedFunctionNames", offered)
    choice = body.get("tool_choice") or body.get("function_call") or "auto"
    if isinstance(choice, str):
        choice = {"type": choice}
    if choice.get("type") == "allowed_tools":
        choice = choice.get("allowed_tools", choice)
        return choice["mode"] == "required", [tool.get("function", tool)["name"] for tool in choice["tools"]]
    if name := choice.get("name") or at(choice, "function.name") or at(choice, "custom.name"):
        return True, [name]
    return choice["type"] not in ("auto", "none"), [] if choice["type"] == "none" else offered


def thinking_is_off(wire, body):
    return {
        "chat": body.get("reasoning_effort") == "none",
        "responses": at(body, "reasoning.effort") == "none",
        "anthropic": at(body, "thinking.type") == "disabled",
        "gemini": at(body, "generationConfig.thinkingConfig.thinkingBudget") == 0,
    }[wire]


def may_store(wire, body):
    """Responses stores unless it is told not to, and the others only if they are told to."""
    return body.get("store", wire == "responses")
