"""The SDKs' types as shapes of JSON, and a check of a value against a shape."""

import collections.abc
import datetime
import enum
import functools
import types
import typing
from dataclasses import dataclass

import pydantic
import typing_extensions


@dataclass(frozen=True)
class Scalar:
    """One of str, bytes, int, float, None, and object for any value."""

    kind: object


@dataclass(frozen=True)
class Choice:
    values: tuple
    ignores_case: bool = False


@dataclass(frozen=True)
class ListOf:
    entry: object


@dataclass(frozen=True)
class MapOf:
    entry: object


@dataclass(frozen=True)
class OneOf:
    forms: tuple

    @functools.cached_property
    def by_type(self):
        """The forms that are left once an object's `type` is known. It only saves time."""
        found = collections.defaultdict(list)
        for form in self.forms:
            for tag in getattr(form, "tags", {}).get("type", [None]):
                found[tag].append(form)
        return found


@dataclass(frozen=True)
class Member:
    shape: object
    is_required: bool = False


class Record:
    """An object with named members. They are read on first use, since types may hold themselves."""

    def __init__(self, name, read):
        self.name = name
        self.read = read

    @functools.cached_property
    def members(self):
        return self.read()

    @functools.cached_property
    def tags(self):
        """The members that tell it from its siblings in a union."""
        found = {key: self.members[key].shape for key in ("type", "role") if key in self.members}
        return {key: shape.values for key, shape in found.items() if isinstance(shape, Choice)}


NULL = Scalar(None)
WRAPPERS = (typing_extensions.Required, typing_extensions.NotRequired, typing.Annotated)
LISTS = (list, collections.abc.Iterable, collections.abc.Sequence)


def is_model(hint):
    return isinstance(hint, type) and issubclass(hint, pydantic.BaseModel)


def shape_of(hint):
    """None for what is no JSON, such as a file that the SDK would read."""
    origin, arguments = typing.get_origin(hint), typing.get_args(hint)
    if isinstance(hint, typing_extensions.TypeAliasType):
        return shape_of(hint.__value__)
    if origin in WRAPPERS:
        return shape_of(arguments[0])
    if origin in (typing.Union, types.UnionType):
        return union_of(arguments)
    if origin is typing.Literal:
        return Choice(arguments)
    if origin in LISTS:
        return ListOf(shape_of(arguments[0]))
    if origin in (dict, collections.abc.Mapping):
        return MapOf(shape_of(arguments[1]))
    if typing_extensions.is_typeddict(hint) or is_model(hint):
        return record_of(hint)
    if isinstance(hint, type) and issubclass(hint, enum.Enum):
        return Choice(tuple(entry.value for entry in hint), ignores_case="InSensitive" in hint.__base__.__name__)
    if hint is bool:
        return Choice((True, False))
    if hint in (object, typing.Any):
        return Scalar(object)
    if hint in (str, bytes, int, float):
        return Scalar(hint)
    if hint is datetime.datetime:
        return Scalar(str)
    if hint is type(None):
        return NULL
    if getattr(origin or hint, "__name__", "") in ("IO", "PathLike"):
        return None
    raise TypeError(f"the SDK has a type of a new kind: {hint!r}")


def union_of(hints):
    # Beside its parameter types, an SDK takes the objects of its own replies, which say the same.
    if any(typing_extensions.is_typeddict(hint) for hint in hints):
        hints = [hint for hint in hints if not is_model(hint)]
    forms = [form for shape in map(shape_of, hints) if shape for form in forms_of(shape)]
    return forms[0] if len(forms) == 1 else OneOf(tuple(forms))


def forms_of(shape):
    return shape.forms if isinstance(shape, OneOf) else (shape,)


@functools.cache
def record_of(kind):
    def of_a_model():
        if has_forward_references(kind):
            kind.model_rebuild()
        fields = kind.model_fields.items()
        return {field.alias or key: Member(shape_of(field.annotation), field.is_required()) for key, field in fields}

    def of_a_dict():
        hints = typing_extensions.get_type_hints(kind, include_extras=True).items()
        return {
            key: Member(shape_of(hint), typing.get_origin(hint) is typing_extensions.Required)
            for key, hint in hints
            if not is_a_header(hint)
        }

    return Record(kind.__name__, of_a_model if is_model(kind) else of_a_dict)


def has_forward_references(model):
    return "ForwardRef" in repr([field.annotation for field in model.model_fields.values()])


def is_a_header(hint):
    return any("-" in (getattr(note, "alias", None) or "") for note in getattr(hint, "__metadata__", ()))


def fault_in(value, shape, takes_more, path=""):
    """Where and how the value does not fit, or None. With `takes_more`, unknown members do."""
    match shape:
        case OneOf(forms):
            if isinstance(value, dict) and isinstance(value.get("type"), str):
                forms = shape.by_type[value["type"]] + shape.by_type[None]
            faults = []
            for form in [form for form in forms if may_be(value, form)]:
                if not (fault := fault_in(value, form, takes_more, path)):
                    return None
                faults.append(fault)
            return max(faults, key=lambda fault: fault.split(" ")[0].count("."), default=f"{path} has no such form")
        case _ if not may_be(value, shape):
            return f"{path} cannot be {value!r:.40}"
        case ListOf(entry):
            faults = (fault_in(each, entry, takes_more, path) for each in value)
        case MapOf(entry):
            faults = (fault_in(each, entry, takes_more, f"{path}.*") for each in value.values())
        case Record(members=members):
            for key, member in members.items():
                if member.is_required and key not in value:
                    return f"{path}.{key} is missing"
            for key in value:
                if key not in members and not takes_more:
                    return f"{path}.{key} is no member"
            known = (key for key in value if key in members)
            faults = (fault_in(value[key], members[key].shape, takes_more, f"{path}.{key}") for key in known)
        case _:
            return None
    return next(filter(None, faults), None)


def may_be(value, shape):
    """Whether it fits, without a look inside."""
    match shape:
        case Scalar(kind):
            kinds = {None: type(None), bytes: str, float: (int, float)}.get(kind, kind)
            return isinstance(value, kinds) and (kind is object or not isinstance(value, bool))
        case Choice(values, ignores_case=True):
            return str(value).upper() in map(str.upper, values)
        case Choice(values):
            return any(type(value) is type(each) and value == each for each in values)
        case ListOf():
            return isinstance(value, list)
        case MapOf():
            return isinstance(value, dict)
        case Record(tags=tags):
            return isinstance(value, dict) and all(value.get(key, tag[0]) in tag for key, tag in tags.items())
