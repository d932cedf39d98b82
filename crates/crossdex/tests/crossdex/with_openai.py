"""Whole and streamed replies through OpenAI's own SDK."""

import sys

import openai

client = openai.OpenAI(base_url=sys.argv[1] + "/v1", api_key="unused", max_retries=0)
model = client.models.list().data[0].id
question = "What is the capital of France?"

whole = client.responses.create(model=model, input=question, temperature=0)
assert whole.status == "completed" and whole.output_text and whole.usage.input_tokens > 5, whole

history = [{"role": "user", "content": question}, *whole.output, {"role": "user", "content": "And of Italy?"}]
with client.responses.stream(model=model, input=history) as stream:
    events = list(stream)
    final = stream.get_final_response()
deltas = "".join(event.delta for event in events if event.type == "response.output_text.delta")
assert deltas and deltas == final.output_text, final
assert [event.sequence_number for event in events] == list(range(len(events)))

cut = client.responses.create(model=model, input=question, max_output_tokens=2)
assert cut.usage.output_tokens <= 2, cut

try:
    client.responses.create(model=model, input=question, previous_response_id=whole.id)
except openai.BadRequestError as error:
    assert "previous_response_id" in error.message
else:
    raise AssertionError("stored state was not refused")
