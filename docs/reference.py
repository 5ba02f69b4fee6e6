"""A MkDocs hook that fills the API reference from the package's docstrings."""

import html
import inspect
from collections.abc import Iterator
from types import ModuleType
from typing import Any

import kerax


def _heading(name: str, thing: Any) -> str:
    try:
        parameters = inspect.signature(
            thing.__init__ if isinstance(thing, type) else thing
        ).parameters
    except (TypeError, ValueError):
        return f"**`{name}`**"
    shown = [p.replace(annotation=p.empty) for key, p in parameters.items() if key != "self"]
    return f"**`{name}`**`{inspect.Signature(shown)}`"


def _entry(name: str, thing: Any) -> str:
    lines = (inspect.getdoc(thing) or "").split("`")
    lines[::2] = [html.escape(prose, quote=False).replace("[", r"\[") for prose in lines[::2]]
    return f"{_heading(name, thing)}\n\n{'`'.join(lines)}\n"


def _section(module: ModuleType, seen: dict[int, str]) -> Iterator[str]:
    yield f"## {module.__name__}\n"
    members = {name: getattr(module, name) for name in getattr(module, "__all__", ())}
    for name, thing in members.items():
        if not callable(thing):
            continue
        if id(thing) in seen:
            yield f"**`{name}`** is `{seen[id(thing)]}`.\n"
            continue
        seen[id(thing)] = f"{module.__name__}.{name}"
        yield _entry(name, thing)
        bases = [b for b in getattr(thing, "__mro__", ()) if b is thing or b.__name__[0] == "_"]
        for key, member in {k: v for base in bases[::-1] for k, v in vars(base).items()}.items():
            if key[0] != "_" and isinstance(member, property | type(_entry)) and member.__doc__:
                yield "> " + _entry(f"{name}.{key}", member).replace("\n", "\n> ") + "\n"
    for thing in members.values():
        if isinstance(thing, ModuleType) and id(thing) not in seen:
            seen[id(thing)] = thing.__name__
            yield from _section(thing, seen)


def on_page_markdown(markdown: str, page: Any, **context: Any) -> str:
    if page.file.src_uri != "reference.md":
        return markdown
    return "\n".join([markdown, *_section(kerax, {})])
