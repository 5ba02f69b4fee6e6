"""What the names in one module refer to, and the record of what porting it needs and leaves."""

import re
from collections import defaultdict
from collections.abc import Iterator
from typing import Any, NamedTuple

import libcst as cst
from libcst import matchers as m
from libcst import metadata

from kerax.port import names

MAGIC = "__kerax_magic__"
_OWN_NAMES = {"kerax": "kerax", "ops": "kerax.ops", "jax": "jax"}


class Reference(NamedTuple):
    """A dotted name, such as `nn.relu`, whose first part is imported from a library we port."""

    root: str
    base: str  # What the first part stands for.
    attributes: str
    imports: list[cst.CSTNode]
    is_certain: bool  # False if the first part may also hold something else.

    @property
    def path(self) -> str:
        return names.canonical(self.base + self.attributes)


def code_of(node: cst.CSTNode) -> str:
    return cst.Module([]).code_for_node(node)


def _split(node: Any) -> tuple[Any, str]:
    attributes = ""
    while isinstance(node, cst.Attribute):
        node, attributes = node.value, f".{node.attr.value}{attributes}"
    return node, attributes


def imported_path(binding: Any) -> str:
    if not isinstance(binding, metadata.ImportAssignment):
        return ""
    found = binding.get_qualified_names_for(binding.name.partition(".")[0])
    return names.of_import(min((each.name for each in found), default=""))


class Source:
    def __init__(self, module: cst.Module) -> None:
        wrapper = metadata.MetadataWrapper(module)
        self.module = wrapper.module
        self.parents: Any = wrapper.resolve(metadata.ParentNodeProvider)
        self.scopes: Any = wrapper.resolve(metadata.ScopeProvider)
        self._positions = wrapper.resolve(metadata.PositionProvider)
        scopes = {scope for scope in self.scopes.values() if scope}
        self.accesses = {_split(a.node)[0]: a for scope in scopes for a in scope.accesses}
        self.bindings = [each for scope in scopes for each in scope.assignments]
        self.imports = sorted(self.find(cst.Import, cst.ImportFrom), key=self.line)
        self.left: set[tuple[int, str]] = set()
        # By import statement: the names that were ported away, those still in use, and new ones.
        self.replaced: defaultdict[Any, set[str]] = defaultdict(set)
        self.kept: defaultdict[Any, set[str]] = defaultdict(set)
        self.needs: defaultdict[Any, set[str]] = defaultdict(set)
        self.spellings = {name: self._free_spelling(name) for name in _OWN_NAMES}
        if self.spellings["ops"] != "ops":
            del self.spellings["ops"]

    def _free_spelling(self, name: str) -> str:
        taken = {b.name for b in self.bindings if not self._is_own(b, name)}
        return next(name + "_" * n for n in range(len(taken) + 1) if name + "_" * n not in taken)

    def _is_own(self, binding: Any, name: str) -> bool:
        path = imported_path(binding)
        return binding.name.rstrip("_") == name and _OWN_NAMES[name] in (path, names.in_kerax(path))

    def find(self, *kinds: type) -> list[Any]:
        return [node for node in self.parents if isinstance(node, kinds)]

    def line(self, node: cst.CSTNode) -> int:
        return self._positions[node].start.line

    def ancestors(self, node: cst.CSTNode) -> Iterator[Any]:
        while node := self.parents.get(node):
            yield node

    def enclosing(self, node: cst.CSTNode, *kinds: type) -> Any:
        return next((each for each in self.ancestors(node) if isinstance(each, kinds)), None)

    def is_top_level(self, statement: cst.CSTNode) -> bool:
        return self.parents[self.parents[statement]] is self.module

    def is_called(self, node: cst.CSTNode) -> bool:
        return getattr(self.parents[node], "func", None) is node

    def is_in_magic(self, node: cst.CSTNode) -> bool:
        call = self.enclosing(node, cst.Call)
        return bool(call) and m.matches(call.func, m.Name(MAGIC))

    def referents(self, name: cst.CSTNode) -> list[Any]:
        """The bindings that a name may have where it is read."""
        access = self.accesses.get(name)
        found = [b for b in access.referents if hasattr(b, "node")] if access else []
        found.sort(key=lambda binding: self.line(binding.node))
        if access and len(found) > 1 and found[-1].scope is access.scope:
            line = self.enclosing(found[-1].node, cst.BaseStatement)
            is_plain = isinstance(line, cst.SimpleStatementLine)
            if is_plain and self.parents[line] in self.ancestors(name):
                return found[-1:]  # Every path to the use passes through the last binding.
        return found

    def assigned(self, binding: Any) -> Any:
        """The value in `name = value`, or None for any other kind of binding."""
        target = self.parents[binding.node]
        return self.parents[target].value if isinstance(target, cst.AssignTarget) else None

    def uses(self, target: cst.Name) -> list[Any]:
        """Where the variable that `target` binds is read."""
        return [use.node for b in self.scopes[target][target.value] for use in b.references]

    def resolve(self, node: cst.CSTNode | None, depth: int = 0) -> Reference | None:
        root, attributes = _split(node)
        bases, imports = [], []
        for binding in self.referents(root):
            value = self.assigned(binding)
            alias = self.resolve(value, depth + 1) if value and depth < 5 else None
            if alias and alias.is_certain and names.in_kerax(alias.path):
                bases.append(alias.path)
                imports += alias.imports
            elif not (value and m.matches(value, m.Name("None"))):  # An optional import's fallback.
                bases.append(imported_path(binding))
                imports += [binding.node] if names.library_of(bases[-1]) else []
        if not imports:
            return None
        is_certain = len({names.in_kerax(base) or base for base in bases}) == 1
        base = min(filter(names.library_of, bases), key=lambda base: bool(names.in_kerax(base)))
        return Reference(root.value, base, attributes, imports, is_certain)

    def path(self, node: cst.CSTNode | None) -> str:
        reference = self.resolve(node)
        return reference.path if reference and reference.is_certain else ""

    def visible_imports(self, node: cst.CSTNode, imports: list[Any]) -> list[Any]:
        around = {None, *(a for a in self.ancestors(node) if isinstance(a, cst.FunctionDef))}
        return [i for i in imports if self.enclosing(i, cst.FunctionDef, cst.ClassDef) in around]

    def spell(self, code: str, node: cst.CSTNode, imports: list[Any]) -> str:
        """`code` as it must be written at `node`. What it needs gets imported beside `imports`."""
        if "ops" not in self.spellings:
            code = re.sub(r"(?<![\w.])ops\.", "kerax.ops.", code)

        def local_name(found: re.Match[str]) -> str:
            spelling = self.spellings[found[0]]
            is_imported = any(
                isinstance(b, metadata.ImportAssignment)
                and self.is_top_level(b.node)
                and self.line(b.node) < self.line(node)
                for b in self.scopes[self.module][spelling]
            )
            for statement in [] if is_imported else imports:
                self.needs[statement].add(found[0])
            return spelling

        code = re.sub(r"(?<![\w.])(kerax|ops|jax)\b", local_name, code)
        text = self.enclosing(node, cst.FormattedString)
        return code.replace('"', "'") if text and text.end == '"' else code

    def leave(self, node: cst.CSTNode, reason: object, subject: str | None = None) -> None:
        """Lists `node` as left to do, and keeps the import that it reads."""
        self.left.add((self.line(node), f"{subject or ' '.join(code_of(node).split())}: {reason}"))
        self.keep(node)

    def keep(self, node: cst.CSTNode) -> None:
        if reference := self.resolve(node):
            for statement in reference.imports:
                self.kept[statement].add(reference.root)
