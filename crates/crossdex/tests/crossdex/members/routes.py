"""Ways from the root of a request's type to each of its members."""

import functools
from collections import deque
from dataclasses import dataclass

from shapes import NULL, Choice, ListOf, Record, forms_of

# A choice with more values than this is a list of names, such as those of models.
MOST_VALUES = 8
# Members whose type is wider than the values that mean something.
NARROWER = {
    "n": (1, 2),
    "candidateCount": (1, 2),
    "budget_tokens": (2048, 20_000),
    "thinkingBudget": (0, 2048, 20_000),
    "responseMimeType": ("text/plain", "application/json"),
}
# The test sets these itself.
SET_BY_THE_TEST = {"model", "stream"}


@dataclass(frozen=True)
class Step:
    """One member of a record, in one of its forms. The form of a choice has one value."""

    record: Record
    key: str
    form: object


def variants(shape):
    """Each form that a value can take, with one form for the entries of a list."""
    for form in forms_of(shape):
        if isinstance(form, ListOf):
            yield from map(ListOf, variants(form.entry))
        elif isinstance(form, Choice):
            yield from (Choice((value,)) for value in form.values[:MOST_VALUES])
        elif form != NULL:
            yield form


def innermost(form):
    return innermost(form.entry) if isinstance(form, ListOf) else form


def forms_of_member(record, key):
    return list(variants(Choice(NARROWER[key]) if key in NARROWER else record.members[key].shape))


@functools.cache
def steps_from(record):
    return list(each_step(record))


def each_step(record):
    for key, member in record.members.items():
        is_a_fixed_tag = len(record.tags.get(key, ())) == 1 and member.is_required
        if not is_a_fixed_tag and not (key in SET_BY_THE_TEST and "stream" in record.members):
            yield from (Step(record, key, form) for form in forms_of_member(record, key))


def every_route(root):
    """The shortest route to each form of each member of each type. A route comes after its start."""
    waiting = deque([((), root)])
    seen = {root}
    while waiting:
        start, record = waiting.popleft()
        for step in steps_from(record):
            yield (*start, step)
            inner = innermost(step.form)
            if isinstance(inner, Record) and inner not in seen:
                seen.add(inner)
                waiting.append(((*start, step), inner))


def random_route(root, random):
    """Any route, so that a type is also met in its other places."""
    route = []
    record = root
    while isinstance(record, Record) and (steps := steps_from(record)):
        # Weighted by their forms, the conversation and the tools come up often.
        key = random.choice(steps if random.random() < 0.5 else list({step.key: step for step in steps}.values())).key
        route.append(random.choice([step for step in steps if step.key == key]))
        record = innermost(route[-1].form) if random.random() < 0.85 else None
    return tuple(route)
