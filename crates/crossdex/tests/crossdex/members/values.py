"""Values for members. Each text and number is unique in its request, so it can be found again."""

import base64
import json
import re

from routes import forms_of_member, variants
from shapes import Choice, ListOf, MapOf, Record, Scalar

TOOL = "look"
STARTS_OF_FILES = {
    "image/png": b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR\0\0\0\x01\0\0\0\x01\x08\x02\0\0\0",
    "image/jpeg": b"\xff\xd8\xff\xe0\0\x10JFIF\0",
    "image/gif": b"GIF89a\x01\0\x01\0\0\0\0",
    "image/webp": b"RIFF\x1a\0\0\0WEBPVP8L",
    "application/pdf": b"%PDF-1.4\n",
}
SCHEMAS = {"parameters", "input_schema", "output_schema", "schema", "parametersJsonSchema", "responseJsonSchema"}
# What an API demands and its types do not: of each group of members, one. The first is the usual one.
NEEDS = {
    r"(Beta)?Response(Input)?Image.*|.*InputImage": [("image_url", "file_id")],
    r"ResponseInputFile.*": [("file_data", "file_id", "file_url")],
    r"FileFile": [("file_data", "file_id")],
    r"ChatCompletionAssistantMessageParam": [("content", "tool_calls", "function_call", "refusal", "audio")],
    r"(Beta)?(System)?Message(System)?Param": [("content",)],
    r"JSONSchema": [("schema",)],
    r"FunctionCallOutput": [("call_id",)],
    r"ItemReference": [("type",)],
    r"Content": [("parts",)],
    r"Part": [
        ("text", "inlineData", "fileData", "functionCall", "functionResponse")
        + ("executableCode", "codeExecutionResult", "toolCall", "toolResponse")
    ],
    r"FunctionResponsePart": [("inlineData", "fileData")],
    r"(FunctionResponse)?Blob": [("mimeType",), ("data",)],
    r"(FunctionResponse)?FileData": [("mimeType",), ("fileUri",)],
    r"FunctionCall": [("name",)],
    r"FunctionResponse": [("name",), ("response",)],
    r"FunctionDeclaration": [("name",)],
    r"FunctionCallingConfig": [("mode",)],
    r"ExecutableCode": [("code",)],
    r"CodeExecutionResult": [("output",)],
    r"SafetySetting": [("category",), ("threshold",)],
    r"Schema": [("type",)],
}


class Values:
    """Makes the values of one request, and knows them again."""

    def __init__(self, random):
        self.random = random
        self.count = 0
        # For each value, the text that shows that it has arrived.
        self.marks = {}

    def mark_of(self, value):
        return self.marks.get(value) if type(value) in (str, int, float) else None

    def word(self, form="{}"):
        self.count += 1
        mark = f"mk{self.count}x"
        self.marks[form.format(mark)] = mark
        return form.format(mark)

    def number(self, kind):
        self.count += 1
        number = 21_001 + 13 * self.count if kind is int else round(0.3007 + self.count / 1000, 4)
        self.marks[number] = str(number)
        return number

    def file(self, media_type, form="{}"):
        data = base64.b64encode(STARTS_OF_FILES.get(media_type, b"") + self.word().encode()).decode()
        self.marks[form.format(data)] = data
        return form.format(data)

    def schema(self):
        answer = {"type": "string", "description": self.word()}
        return {"type": "object", "properties": {"answer": answer}, "required": ["answer"]}

    def along(self, route, path=()):
        """The least object that has the route's member, and the object that holds that member."""
        step, rest = route[0], route[1:]
        if not rest:
            made = self.record(step.record, path, {step.key: step.form})
            return made, made
        inner, holder = self.along(rest, (*path, step.key))
        form = step.form
        while isinstance(form, ListOf):
            inner = [inner]
            form = form.entry
        return self.record(step.record, path, {}, {step.key: inner}), holder

    def record(self, record, path, forms, given=None):
        given = given or {}
        wanted = [key for key, member in record.members.items() if member.is_required and path]
        wanted += [*forms, *given]
        for name, groups in NEEDS.items():
            if re.fullmatch(name, record.name) and groups[0][0] in record.members:
                wanted += [group[0] for group in groups if not set(group) & set(wanted)]
        made = {}
        # A file's bytes follow from its type.
        for key in sorted(dict.fromkeys(wanted), key=lambda key: key == "data"):
            if key in given:
                made[key] = given[key]
            else:
                form = forms.get(key) or usual_form(record, key)
                made[key] = self.of(form, (*path, key), made)
        return made

    def of(self, form, path, siblings):
        key = path[-1]
        is_free = isinstance(form, MapOf) or form == Scalar(object)
        match form:
            case Choice(values):
                return values[0]
            case ListOf(entry):
                return [self.of(entry, path, siblings)]
            case _ if key in SCHEMAS and (is_free or "InputSchema" in getattr(form, "name", "")):
                return self.schema()
            case Record():
                return self.record(form, path, {})
            case MapOf() if "tool_choice" in path:
                function = {"function": {"name": TOOL}} if "allowed_tools" in path else {"name": TOOL}
                return {"type": "function", **function}
            case MapOf() if key == "properties" and "input_schema" in path:
                return self.schema()["properties"]
            case MapOf(entry):
                return {self.word(): self.of(next(variants(entry)), (*path, "*"), {})}
            case Scalar(kind) if kind is object:
                return {self.word(): self.word()}
            case Scalar(kind) if kind in (int, float):
                return self.number(int if key == "topK" else kind)
            case _:
                return self.text(path, siblings, form.kind)

    def text(self, path, siblings, kind):
        key = path[-1]
        media_type = siblings.get("media_type") or siblings.get("mimeType")
        chooses = {"tool_choice", "toolConfig"} & set(path) or path[0] == "function_call"
        if key in ("name", "allowedFunctionNames") and chooses:
            return TOOL
        if key == "mimeType":
            return self.random.choice(["image/png", "application/pdf"])
        if key == "arguments":
            arguments = json.dumps({"answer": (word := self.word())})
            self.marks[arguments] = word
            return arguments
        if key == "file_data":
            return self.file("application/pdf", "data:application/pdf;base64,{}")
        if "image_url" in path and self.random.random() < 0.5:
            return self.file("image/png", "data:image/png;base64,{}")
        if re.search(r"(?i)ur[li]$", key):
            return self.word("https://files.invalid/{}")
        if kind is bytes or (key == "data" and media_type != "text/plain"):
            return self.file(media_type)
        return self.word()


def usual_form(record, key):
    forms = forms_of_member(record, key)
    usual = {("Schema", "type"): "OBJECT", ("FunctionCallingConfig", "mode"): "ANY"}.get((record.name, key))
    if usual:
        return Choice((usual,))
    return next(form for form in forms if "UNSPECIFIED" not in str(getattr(form, "values", "")))
