"""A MkDocs hook that fills the API reference from docstrings, and lists what kerax leaves out."""

import html
import importlib
import inspect
import re
import textwrap
from collections.abc import Callable, Iterator
from types import ModuleType
from typing import TYPE_CHECKING

import kerax
from kerax.keras2.left_out import LEFT_OUT
from kerax.keras2.old_paths import ON_FIRST_USE

if TYPE_CHECKING:
    from mkdocs.structure.pages import Page


def _heading(name: str, thing: Callable[..., object] | property) -> str:
    try:
        parameters = inspect.signature(
            thing.__init__ if isinstance(thing, type) else thing
        ).parameters
    except (TypeError, ValueError):
        return f"**`{name}`**"
    shown = [p.replace(annotation=p.empty) for key, p in parameters.items() if key != "self"]
    return f"**`{name}`**`{inspect.Signature(shown)}`"


def _escaped(prose: str) -> str:
    parts = prose.split("`")
    parts[::2] = [html.escape(part, quote=False).replace("[", r"\[") for part in parts[::2]]
    return "`".join(parts)


def _blocks(docstring: str) -> Iterator[str]:
    """A docstring as Markdown: prose, titled sections such as `Args:`, and `>>>` examples."""
    title = ""
    for block in re.split(r"\n\n+|\n(?=[A-Z]\w+:\n )", docstring):
        if section := re.fullmatch(r"([A-Z]\w+):(?:\n( .*))?", block, re.S):
            title, block = section[1], section[2] or ""
            yield f"*{title}:*"
        prose, prompt, example = re.split(r"^( *>>>|\Z)", block + "\n", maxsplit=1, flags=re.M)
        if title and prose.startswith(" "):
            prose = textwrap.dedent(prose)
            if title in ("Args", "Attributes", "Raises"):
                prose = re.sub(r"^(\S[^:\n]*):", r"- `\1`:", prose, flags=re.M)
        elif prose.strip():
            title = ""
        yield _escaped(prose)
        if prompt:
            # Indented code straight after a list would be read as more of its last item.
            if title not in ("", "Example", "Examples"):
                title = "Example"
                yield "*Example:*"
            yield textwrap.indent(textwrap.dedent(prompt + example), "    ")


def _entry(name: str, thing: Callable[..., object] | property) -> str:
    blocks = (block.rstrip() for block in _blocks(inspect.getdoc(thing) or ""))
    return "\n\n".join(filter(None, [_heading(name, thing), *blocks])) + "\n"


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


def _left_out() -> Iterator[str]:
    yield "| Name | Why | Instead |\n|---|---|---|"
    for reason, table in LEFT_OUT.items():
        for names, remedy in table.items():
            listed = ", ".join(f"`{name}`" for name in names.split())
            listed = re.sub(r"`(\w+)\.\*`", r"Other `\1`", listed)
            yield f"| {listed} | It {reason} | {remedy} |"


def on_page_markdown(markdown: str, page: "Page", **context: object) -> str:
    if page.file.src_uri == "differences.md":
        return "\n".join([markdown, *_left_out()])
    if page.file.src_uri != "reference.md":
        return markdown
    seen: dict[int, str] = {}
    modules = kerax, *map(importlib.import_module, ON_FIRST_USE)
    return "\n".join([markdown, *(line for module in modules for line in _section(module, seen))])
