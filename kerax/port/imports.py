"""Rewrites the import statements, once it is known which names are still in use."""

import builtins
import re
import sys
from collections.abc import Sequence

import libcst as cst
from libcst import matchers as m
from libcst.helpers import get_full_name_for_node

from kerax.port import advice, names
from kerax.port.layout import Tidying
from kerax.port.source import Import, Source

_BUILT_ON_THEM = re.compile(r"(tensorflow|keras|tf)_\w+|scikeras|autokeras|kerastuner")
_FROM_IPYTHON = ("display", "get_ipython", "In", "Out")


def _module_of(statement: Import) -> str:
    if isinstance(statement, cst.Import):
        return ""
    return "." * len(statement.relative) + (get_full_name_for_node(statement.module or "") or "")


def _bound(statement: Import, alias: cst.ImportAlias) -> tuple[str, str]:
    """The name that an alias binds, and the canonical path that it stands for."""
    path = alias.evaluated_name
    if module := _module_of(statement):
        return alias.evaluated_alias or path, names.of_import(f"{module}.{path}")
    path = path if alias.asname else path.partition(".")[0]
    return alias.evaluated_alias or path, names.of_import(path)


def paths_of(statement: Import) -> list[str]:
    if isinstance(statement.names, cst.ImportStar):
        return [names.of_import(_module_of(statement))]
    return [_bound(statement, alias)[1] for alias in statement.names]


def rebound(path: str) -> str | None:
    """What an import of `path` gives once it is ported, if it can be ported as an import."""
    target = names.in_kerax(path)
    return target if target and (target.rpartition(".")[0] or target) in sys.modules else None


def _statement(module: str, *pairs: tuple[str, str]) -> cst.BaseSmallStatement:
    listed = ", ".join(name if name == local else f"{name} as {local}" for name, local in pairs)
    code = f"from {module} import {listed}" if module else f"import {listed}"
    return cst.ensure_type(cst.parse_statement(code), cst.SimpleStatementLine).body[0]


def check_unbound_names(source: Source) -> None:
    """Lists `tf` where no import gives it, and names that a ported `import *` does not give."""
    stars = [paths_of(i)[0] for i in source.imports if isinstance(i.names, cst.ImportStar)]
    modules = [names.exported(target) for target in map(names.in_kerax, stars) if target]
    given = {name for module in modules for name in getattr(module, "__all__", dir(module))}
    for node, access in source.accesses.items():
        if access.referents or not isinstance(node, cst.Name) or node not in source.parents:
            continue
        name = node.value
        if name in given or name in _FROM_IPYTHON or name[:2] == "__" or hasattr(builtins, name):
            continue
        if name == "tf":
            source.leave(node, "this file does not import it. Import it here and port again.")
        elif stars and len(modules) == len(stars) and not source.is_in_magic(node):
            source.leave(node, "no `import *` from kerax gives it. Import it by name or define it.")


class ImportRewriter(Tidying):
    def __init__(self, source: Source, originals: dict[Import, Import]) -> None:
        super().__init__()
        self._source, self._originals = source, originals
        self._imported_at_top: set[str] = set()

    def leave_Import(
        self, original_node: Import, updated_node: Import
    ) -> cst.FlattenSentinel[cst.BaseSmallStatement] | cst.RemovalSentinel:
        source, original = self._source, self._originals[original_node]
        needs = sorted(source.needs[original] - self._imported_at_top)
        if source.is_top_level(original):
            self._imported_at_top.update(needs)
        added = [_statement("kerax" * (n == "ops"), (n, source.spellings[n])) for n in needs]
        if isinstance(original.names, cst.ImportStar):
            statements = [*added, self._star(original, updated_node)]
        else:
            statements = [*added, *self._named(original, updated_node, original.names)]
        if not statements:
            return cst.RemoveFromParent()
        *first, last = [s.with_changes(semicolon=cst.MaybeSentinel.DEFAULT) for s in statements]
        return cst.FlattenSentinel([*first, last.with_changes(semicolon=original.semicolon)])

    leave_ImportFrom = leave_Import

    def _star(self, original: Import, updated: Import) -> Import:
        (path,) = paths_of(original)
        if (target := names.in_kerax(path)) in sys.modules:
            return updated.with_changes(module=cst.parse_expression(str(target)))
        if names.library_of(path) not in (None, "kerax"):
            self._source.leave(original, "import the names that the code uses, and port again.")
        return updated

    def _named(
        self, original: Import, updated: Import, listed: Sequence[cst.ImportAlias]
    ) -> list[cst.BaseSmallStatement]:
        # The aliases that go on in each statement, by its module. None is the original statement.
        groups: dict[str | None, list[cst.ImportAlias]] = {}
        for alias in listed:
            local, path = _bound(original, alias)
            target = None if names.library_of(path) == "kerax" else rebound(path)
            if target:
                home, _, name = target.rpartition(".")
                asname = None if name == local else alias.asname or cst.AsName(cst.Name(local))
                ported = alias.with_changes(name=cst.Name(name), asname=asname)
                groups.setdefault(home, []).append(ported)
            elif self._stays(original, alias, local, path):
                groups.setdefault(None, []).append(alias)
        if len(groups.get(None, ())) == len(listed):
            return [updated]
        is_whole = [len(aliases) for aliases in groups.values()] == [len(listed)]
        if is_whole and isinstance(original, cst.ImportFrom) and (module := next(iter(groups))):
            return [updated.with_changes(module=cst.parse_expression(module), names=groups[module])]
        self.comments_above += [
            cst.ensure_type(c, cst.Comment) for c in m.findall(original, m.Comment())
        ]
        return [
            _statement(
                _module_of(original) if module is None else module,
                *((a.evaluated_name, a.evaluated_alias or a.evaluated_name) for a in aliases),
            )
            for module, aliases in groups.items()
        ]

    def _stays(self, statement: Import, alias: cst.ImportAlias, local: str, path: str) -> bool:
        source, library = self._source, names.library_of(path)
        if library == "keras" and local not in source.replaced[statement] - source.kept[statement]:
            source.leave(alias, advice.missing(path), path)
            return True
        if _BUILT_ON_THEM.fullmatch(root := path.partition(".")[0]):
            source.leave(alias, "it needs TensorFlow or Keras. Replace what it provides.", root)
        return library in (None, "kerax") or local in source.kept[statement]
