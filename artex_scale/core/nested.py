"""Finding and changing the parts of a description that is made of frozen dataclasses and tuples."""

from collections.abc import Iterator, Sequence
from dataclasses import fields, is_dataclass, replace
from typing import TypeVar, cast

Value = TypeVar("Value")


def parts_of(value: object) -> Iterator[object]:
    """Every dataclass in a description, however deep. A shared one is looked into only once."""
    waiting, seen = [value], set()
    while waiting:
        if is_dataclass(part := waiting.pop()):
            yield part
        if id(part) not in seen:
            seen.add(id(part))
            waiting += reversed(_members(part))


def rebuilt(value: Value, changes: dict[int, object]) -> Value:
    """A description with the parts of these ids changed. What was shared stays shared."""
    if id(value) not in changes:
        old = _members(value)
        new = [rebuilt(member, changes) for member in old]
        if all(a is b for a, b in zip(old, new, strict=True)):
            changes[id(value)] = value
        elif is_dataclass(value) and not isinstance(value, type):
            names = (field.name for field in fields(value))
            changes[id(value)] = replace(value, **dict(zip(names, new, strict=True)))
        else:
            changes[id(value)] = tuple(new)
    return cast(Value, changes[id(value)])


def _members(value: object) -> Sequence[object]:
    if is_dataclass(value):
        return [getattr(value, field.name) for field in fields(value)]
    return value if type(value) is tuple else ()
