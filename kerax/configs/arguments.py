"""Which of a constructor's arguments a config holds, and where their values are found."""

import dataclasses
import inspect
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

from kerax.configs import registry
from kerax.support.tracking import Record

C = TypeVar("C", bound=type)
_NAMED = (inspect.Parameter.POSITIONAL_OR_KEYWORD, inspect.Parameter.KEYWORD_ONLY)


@dataclasses.dataclass(frozen=True)
class _Rules:
    omit: tuple[str, ...]
    if_set: tuple[str, ...] | None
    beside: tuple[str, ...]
    read: Mapping[str, Callable[[Any], object]]


_rules: dict[type, _Rules] = {}


def config_rules(
    omit: tuple[str, ...] = (),
    if_set: tuple[str, ...] | None = None,
    beside: tuple[str, ...] = (),
    **read: Callable[[Any], object],
) -> Callable[[C], C]:
    """For a class, and its subclasses, whose config is not simply its arguments by attribute.

    Those in `omit` are left out, and those in `if_set` put back unless they are None. A file holds
    the settings named in `beside` outside the config, where Keras passes over them. Each other
    keyword gives the function that reads an argument's value from an instance.
    """

    def declare(cls: C) -> C:
        _rules[cls] = _Rules(omit, if_set, beside, read)
        return cls

    return declare


def _rules_of(cls: type) -> list[_Rules]:
    return [_rules[base] for base in cls.__mro__ if base in _rules]


def value_of(owner: object, name: str) -> object:
    readers = (rules.read[name] for rules in _rules_of(type(owner)) if name in rules.read)
    read = next(readers, None)
    return read(owner) if read else getattr(owner, name)


def optional_names(cls: type) -> tuple[str, ...]:
    return next((rules.if_set for rules in _rules_of(cls) if rules.if_set is not None), ())


def names_beside(cls: type) -> list[str]:
    return [name for rules in _rules_of(cls)[::-1] for name in rules.beside]


def parameters_of(cls: type[object]) -> list[inspect.Parameter]:
    return list(inspect.signature(cls.__init__).parameters.values())[1:]


def names_of(cls: type) -> list[str]:
    """The arguments of our nearest constructor, and of those that its `**kwargs` lead to."""
    names: dict[str, None] = {}
    omitted = {name for rules in _rules_of(cls) for name in rules.omit}
    for base in cls.__mro__:
        if registry.is_built_in(base) and "__init__" in vars(base):
            parameters = parameters_of(base)
            names |= {p.name: None for p in parameters if p.kind in _NAMED}
            if not any(p.kind is p.VAR_KEYWORD for p in parameters):
                break
    return [name for name in names if name not in omitted]


def as_given(cls: type, record: Record) -> dict[str, object]:
    """What the constructor was called with, by name."""
    names = [p.name for p in parameters_of(cls) if p.kind is p.POSITIONAL_OR_KEYWORD]
    if len(record.args) > len(names):
        raise TypeError(
            f"{cls.__name__} took unnamed *args, so its config cannot be derived. "
            "Give it get_config and from_config methods."
        )
    return {**dict(zip(names, record.args, strict=False)), **record.kwargs}
