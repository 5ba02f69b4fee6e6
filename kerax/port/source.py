"""What the names in one module refer to, and the record of what porting it needs and leaves."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple, TypeVar

import libcst as cst
from libcst import matchers as m
from libcst import metadata

from kerax.port import names

Node = TypeVar("Node", bound=cst.CSTNode)
Import = cst.Import | cst.ImportFrom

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


def _split(node: cst.CSTNode) -> tuple[cst.CSTNode, str]:
    attributes = ""
    while isinstance(node, cst.Attribute):
        attributes, node = f".{node.attr.value}{attributes}", node.value
    return node, attributes


def imported_path(binding: metadata.BaseAssignment) -> str:
    if not isinstance(binding, metadata.ImportAssignment):
        return ""
    found = binding.get_qualified_names_for(binding.name.partition(".")[0])
    return names.of_import(min((each.name for each in found), default=""))


class Source:
    def __init__(self, module: cst.Module) -> None:
        wrapper = metadata.MetadataWrapper(module)
        self.module = wrapper.module
        self.parents = wrapper.resolve(metadata.ParentNodeProvider)
        found = wrapper.resolve(metadata.ScopeProvider)
        self.scopes = {node: scope for node, scope in found.items() if scope}
        self._positions = wrapper.resolve(metadata.PositionProvider)
        scopes = set(self.scopes.values())
        self.accesses = {_split(a.node)[0]: a for scope in scopes for a in scope.accesses}
        self.bindings = [each for scope in scopes for each in scope.assignments]
        self.imports = sorted((n for n in self.parents if isinstance(n, Import)), key=self.line)
        self.left: set[tuple[int, str]] = set()
        # By import statement: the names that were ported away, those still in use, and new ones.
        self.replaced: defaultdict[cst.CSTNode, set[str]] = defaultdict(set)
        self.kept: defaultdict[cst.CSTNode, set[str]] = defaultdict(set)
        self.needs: defaultdict[cst.CSTNode, set[str]] = defaultdict(set)
        self.spellings = {name: self._free_spelling(name) for name in _OWN_NAMES}
        if self.spellings["ops"] != "ops":
            del self.spellings["ops"]

    def _free_spelling(self, name: str) -> str:
        taken = {b.name for b in self.bindings if not self._is_own(b, name)}
        return next(name + "_" * n for n in range(len(taken) + 1) if name + "_" * n not in taken)

    def _is_own(self, binding: metadata.BaseAssignment, name: str) -> bool:
        path = imported_path(binding)
        return binding.name.rstrip("_") == name and _OWN_NAMES[name] in (path, names.in_kerax(path))

    def find(self, kind: type[Node]) -> list[Node]:
        return [node for node in self.parents if isinstance(node, kind)]

    def line(self, node: cst.CSTNode) -> int:
        return self._positions[node].start.line

    def ancestors(self, node: cst.CSTNode) -> Iterator[cst.CSTNode]:
        while node in self.parents:
            node = self.parents[node]
            yield node

    def enclosing(self, node: cst.CSTNode, *kinds: type[Node]) -> Node | None:
        return next((each for each in self.ancestors(node) if isinstance(each, kinds)), None)

    def statement_of(self, node: cst.CSTNode) -> cst.BaseStatement | None:
        return next((a for a in self.ancestors(node) if isinstance(a, cst.BaseStatement)), None)

    def is_top_level(self, statement: cst.CSTNode) -> bool:
        return self.parents[self.parents[statement]] is self.module

    def is_called(self, node: cst.CSTNode) -> bool:
        return getattr(self.parents[node], "func", None) is node

    def is_in_magic(self, node: cst.CSTNode) -> bool:
        call = self.enclosing(node, cst.Call)
        return call is not None and m.matches(call.func, m.Name(MAGIC))

    def referents(self, name: cst.CSTNode) -> list[metadata.Assignment]:
        """The bindings that a name may have where it is read."""
        access = self.accesses.get(name)
        bindings = access.referents if access else ()
        found = [b for b in bindings if isinstance(b, metadata.Assignment)]
        found.sort(key=lambda binding: self.line(binding.node))
        if access and len(found) > 1 and found[-1].scope is access.scope:
            line = self.statement_of(found[-1].node)
            if isinstance(line, cst.SimpleStatementLine) and self.parents[line] in self.ancestors(
                name
            ):
                return found[-1:]  # Every path to the use passes through the last binding.
        return found

    def assigned(self, binding: metadata.BaseAssignment) -> cst.BaseExpression | None:
        """The value in `name = value`, or None for any other kind of binding."""
        target = self.parents[binding.node] if isinstance(binding, metadata.Assignment) else None
        if not isinstance(target, cst.AssignTarget):
            return None
        return cst.ensure_type(self.parents[target], cst.Assign).value

    def name_given(self, value: cst.CSTNode) -> cst.Name | None:
        """The name in `name = value`, or None if `value` stands anywhere else."""
        match self.parents[value]:
            case cst.Assign(targets=[cst.AssignTarget(target=cst.Name() as name)]):
                return name
        return None

    def uses(self, target: cst.Name) -> list[cst.CSTNode]:
        """Where the variable that `target` binds is read."""
        return [use.node for b in self.scopes[target][target.value] for use in b.references]

    def resolve(self, node: cst.CSTNode | None, depth: int = 0) -> Reference | None:
        root, attributes = _split(node) if node else (None, "")
        if not isinstance(root, cst.Name):
            return None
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

    def visible_imports(self, node: cst.CSTNode, imports: list[Node]) -> list[Node]:
        around = {None, *(a for a in self.ancestors(node) if isinstance(a, cst.FunctionDef))}
        return [i for i in imports if self.enclosing(i, cst.FunctionDef, cst.ClassDef) in around]

    def spell(self, code: str, node: cst.CSTNode, imports: Sequence[cst.CSTNode]) -> str:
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
