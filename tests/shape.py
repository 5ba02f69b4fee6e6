"""Measures of the package's shape, read from its source. `python -m tests.shape` prints them."""

import ast
import collections
import functools
from pathlib import Path

PACKAGE = Path(__file__).parents[1] / "kerax"


@functools.cache
def modules():
    paths = sorted(PACKAGE.rglob("*.py"))
    names = (".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts) for path in paths)
    return {
        name.removesuffix(".__init__"): ast.parse(path.read_text())
        for name, path in zip(names, paths, strict=True)
    }


def package_of(module):
    return [*module.split("."), "__init__"][1]


def imported_by(tree):
    """Each dotted name that a module imports, in functions and for typing too."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def circles():
    """The groups of modules that import each other."""
    edges = {
        module: {x if x in modules() else x.rpartition(".")[0] for x in imported_by(tree)}
        for module, tree in modules().items()
    }

    def reached_from(module):
        found, pending = set(), [module]
        while pending:
            new = edges.get(pending.pop(), set()) - found
            found |= new
            pending += new
        return found

    reach = {module: reached_from(module) for module in edges}
    groups = {
        frozenset(other for other in reach[module] if module in reach.get(other, ()))
        for module in edges
    }
    return sorted(sorted(group) for group in groups if len(group) > 1)


def _is_private(name):
    return name.startswith("_") and not name.endswith("__") and name != "_"


def _defined_in(tree):
    for node in ast.walk(tree):
        if isinstance(node, ast.FunctionDef | ast.ClassDef):
            yield node.name
        elif isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
            yield node.id
        elif isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Store) and _is_own(node):
            yield node.attr


def _is_own(attribute):
    return ast.unparse(attribute.value) in ("self", "cls", "super()")


def _private_uses(tree):
    for node in ast.walk(tree):
        if isinstance(node, ast.Attribute):
            yield node.lineno, node.attr
        elif isinstance(node, ast.ImportFrom):
            yield from ((node.lineno, alias.name) for alias in node.names)
        elif isinstance(node, ast.Call) and ast.unparse(node.func) in ("getattr", "hasattr"):
            yield node.lineno, getattr(node.args[1], "value", None)


def private_reaches():
    """Each use of a private name that another package defines, and its own does not."""
    owners = collections.defaultdict(set)
    for module, tree in modules().items():
        for name in filter(_is_private, _defined_in(tree)):
            owners[name].add(package_of(module))
    for module in modules():
        owners[module.rpartition(".")[2]].add(package_of(module))
    return sorted(
        f"{module}:{line} {name}"
        for module, tree in modules().items()
        for line, name in _private_uses(tree)
        if name in owners and _is_private(name) and package_of(module) not in owners[name]
    )


def _annotations(tree):
    for node in ast.walk(tree):
        if isinstance(node, ast.arg | ast.AnnAssign) and node.annotation:
            yield ast.unparse(node.annotation)
        elif isinstance(node, ast.FunctionDef) and node.returns:
            yield ast.unparse(node.returns)


def _spellings_of_any():
    found = {"Any", "typing.Any"}
    for tree in modules().values():
        for node in tree.body:
            if isinstance(node, ast.Assign | ast.AnnAssign) and node.value:
                target = node.target if isinstance(node, ast.AnnAssign) else node.targets[0]
                if "Any" in ast.unparse(node.value).split(" | "):
                    found.add(ast.unparse(target))
    return found


def bare_annotations():
    """For each package, how many annotations are `Any` or an alias of it, and how many it has."""
    spellings, counts = _spellings_of_any(), collections.defaultdict(lambda: [0, 0])
    for module, tree in modules().items():
        for annotation in _annotations(tree):
            parts = (part.rpartition(".")[2] for part in annotation.split(" | "))
            counts[package_of(module)][0] += not spellings.isdisjoint(parts)
            counts[package_of(module)][1] += 1
    return dict(counts)


if __name__ == "__main__":
    print(*private_reaches(), f"{len(private_reaches())} private reaches", sep="\n")
    print("Circles:", circles())
    for package, (bare, count) in bare_annotations().items():
        print(f"{package:14} {bare:4} of {count:4} annotations are Any: {bare / count:.0%}")
    bare, count = map(sum, zip(*bare_annotations().values(), strict=True))
    print(f"{'all':14} {bare:4} of {count:4} annotations are Any: {bare / count:.1%}")
