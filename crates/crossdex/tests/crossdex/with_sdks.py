"""A tool loop through the gateway with each maker's own SDK, whole and streamed, two errors, and the list of models."""

import base64
import sys

import anthropic
import openai
from google import genai
from google.genai import types

URL, PNG = sys.argv[1:]
SCHEMA = {"type": "object", "properties": {"at": {"type": "string"}}}


def with_anthropic(key, streams, question):
    messages = anthropic.Anthropic(base_url=URL, api_key=key).messages
    image = {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": PNG}}
    history = [{"role": "user", "content": [{"type": "text", "text": question}, image]}]
    common = {"model": "m", "system": "Be brief", "messages": history, "tools": [{"name": "look", "input_schema": SCHEMA}]}
    options = {"max_tokens": 9000, "stop_sequences": [" END"], "thinking": {"type": "enabled", "budget_tokens": 2000}}

    def ask():
        if not streams:
            return messages.create(**common, **options)
        with messages.stream(**common, **options) as stream:
            return stream.get_final_message()

    first = ask()
    call = first.content[-1]
    assert (first.stop_reason, call.input, first.content[0].thinking) == ("tool_use", {"at": "sky"}, "I should look."), first
    assert first.usage.output_tokens > 0 and messages.count_tokens(**common).input_tokens > 1000
    history.append({"role": "assistant", "content": first.content})
    history.append({"role": "user", "content": [{"type": "tool_result", "tool_use_id": call.id, "content": "it is blue"}]})
    last = ask()
    assert (last.stop_reason, last.stop_sequence) == ("stop_sequence", " END")
    return last.content[0].text


def with_openai(key, streams, question):
    completions = openai.OpenAI(base_url=f"{URL}/v1", api_key=key).chat.completions
    image = {"type": "image_url", "image_url": {"url": f"data:image/png;base64,{PNG}"}}
    history = [{"role": "system", "content": "Be brief"}, {"role": "user", "content": [{"type": "text", "text": question}, image]}]
    tool = {"type": "function", "function": {"name": "look", "parameters": SCHEMA, "strict": True}}
    options = {"model": "m", "messages": history, "tools": [tool], "stop": " END", "reasoning_effort": "low"}

    def ask():
        if not streams:
            return completions.create(**options)
        with completions.stream(**options, stream_options={"include_usage": True}) as stream:
            return stream.get_final_completion()

    first = ask()
    message = first.choices[0].message
    assert (first.choices[0].finish_reason, message.reasoning_content) == ("tool_calls", "I should look.")
    assert first.usage.completion_tokens > 0
    history += [message, {"role": "tool", "tool_call_id": message.tool_calls[0].id, "content": "it is blue"}]
    return ask().choices[0].message.content


def with_google(key, streams, question):
    client = genai.Client(api_key=key, http_options={"base_url": URL})
    config = {
        "system_instruction": "Be brief",
        "tools": [{"function_declarations": [{"name": "look", "parameters": SCHEMA}]}],
        "stop_sequences": [" END"],
        "thinking_config": {"include_thoughts": True, "thinking_budget": 2000},
    }
    chat = client.chats.create(model="m", config=config)

    def ask(parts):
        responses = list(chat.send_message_stream(parts)) if streams else [chat.send_message(parts)]
        assert responses[-1].usage_metadata.total_token_count > 0
        parts = [part for response in responses for part in response.candidates[0].content.parts]
        return [part for part in parts if part.text != ""]

    first = ask([question, types.Part.from_bytes(data=base64.b64decode(PNG), mime_type="image/png")])
    assert first[0].thought and first[-1].function_call.args == {"at": "sky"}
    assert client.models.count_tokens(model="m", contents=question).total_tokens > 0
    return "".join(part.text for part in ask(types.Part.from_function_response(name="look", response={"result": "it is blue"})))


def error_of(loop, key, question):
    try:
        loop(key, True, question)
    except (anthropic.APIStatusError, openai.APIStatusError, genai.errors.APIError) as error:
        return str(getattr(error, "body", error))
    return "no error"


for loop, unknown_key, too_long in [
    (with_anthropic, "authentication_error", "prompt is too long"),
    (with_openai, "invalid_api_key", "context_length_exceeded"),
    (with_google, "UNAUTHENTICATED", "input token count exceeds"),
]:
    for streams in [False, True]:
        assert loop("the-token", streams, "What colour?") == "The sky is blue."
    assert unknown_key in error_of(loop, "wrong", "hello")
    assert too_long in error_of(loop, "the-token", "OVERFLOW")

for models in [
    anthropic.Anthropic(base_url=URL, api_key="the-token").models,
    openai.OpenAI(base_url=f"{URL}/v1", api_key="the-token").models,
]:
    assert [model.id for model in models.list()] == [models.retrieve("test-model").id] == ["test-model"]
    assert "lists the model" in error_of(lambda *_, models=models: models.retrieve("other"), "", "")
assert anthropic.Anthropic(base_url=URL, api_key="the-token").models.retrieve("test-model").display_name
assert openai.OpenAI(base_url=f"{URL}/v1", api_key="the-token").responses.input_tokens.count(input="Hello").input_tokens
google = genai.Client(api_key="the-token", http_options={"base_url": URL})
assert [model.name for model in google.models.list()] == [google.models.get(model="test-model").name] == ["models/test-model"]
