"""One pass over a module's expressions, and then one over its imports."""

import inspect
import re

import libcst as cst
from libcst import matchers as m

from kerax.port import advice, imports, layout, methods, names, operations, strategies, tapes
from kerax.port.advice import Unportable
from kerax.port.arguments import Arguments
from kerax.port.source import Import, Reference, Source

_MAY_CONCERN_US = re.compile(r"tensorflow|kera[sx]|\btf(\.|_)")
_FREE_OF_TENSORFLOW = re.compile(r"tfds\.(disable_progress_bar|Split|list_builders|even_splits)\b")


def port_code(module: cst.Module) -> tuple[str, list[tuple[int, str]]]:
    """The ported code, and the line and the remedy of each thing that is left."""
    if not _MAY_CONCERN_US.search(module.code):
        return module.code, []
    source = Source(module)
    imports.check_unbound_names(source)
    rewriter = _Rewriter(source)
    ported = source.module.visit(rewriter)
    ported = ported.visit(imports.ImportRewriter(source, rewriter.original_imports))
    return ported.code, sorted(source.left)


def _in_place_of(old: cst.BaseExpression, new: cst.BaseExpression) -> cst.BaseExpression:
    return new if new is old or not old.lpar else new.with_changes(lpar=old.lpar, rpar=old.rpar)


class _Rewriter(layout.Tidying):
    def __init__(self, source: Source) -> None:
        super().__init__()
        self._source = source
        self._strategy_parts = strategies.needless(source)
        self._watched: dict[cst.CSTNode, cst.BaseAssignTargetExpression | None] = {}
        self.original_imports: dict[Import, Import] = {}

    def on_visit(self, node: cst.CSTNode) -> bool:
        if isinstance(node, cst.If | cst.While | cst.IfExp):
            tapes.check_branch(self._source, node)
        return not (isinstance(node, Import) or node in self._strategy_parts)

    def leave_Import(self, original_node: Import, updated_node: Import) -> Import:
        self.original_imports[updated_node] = original_node
        return updated_node

    leave_ImportFrom = leave_Import

    def leave_Assign(
        self, original_node: cst.Assign, updated_node: cst.Assign
    ) -> cst.Assign | cst.RemovalSentinel:
        return cst.RemoveFromParent() if original_node in self._strategy_parts else updated_node

    def leave_With(self, original_node: cst.With, updated_node: cst.With) -> layout.Lines:
        pairs = zip(original_node.items, updated_node.items, strict=True)
        items = [item for original, item in pairs if original not in self._strategy_parts]
        if not items:
            return layout.unindented(updated_node)
        items[-1] = items[-1].with_changes(comma=updated_node.items[-1].comma)
        return updated_node.with_changes(items=items)

    def leave_Expr(self, original_node: cst.Expr, updated_node: cst.Expr) -> cst.Expr | cst.Assign:
        if watched := self._watched.get(original_node.value):
            target = cst.AssignTarget(watched.deep_clone())
            return cst.Assign([target], updated_node.value, updated_node.semicolon)
        return updated_node

    def leave_Attribute(
        self, original_node: cst.Attribute | cst.Name, updated_node: cst.Attribute | cst.Name
    ) -> cst.BaseExpression:
        source, node = self._source, original_node
        if node in self._strategy_parts:
            count = source.spell("jax.device_count()", node, self._strategy_parts[node])
            return _in_place_of(updated_node, cst.parse_expression(count))
        reference = (
            None if isinstance(source.parents[node], cst.Attribute) else source.resolve(node)
        )
        if reference is None:
            return updated_node
        try:
            code = self._counterpart(node, reference)
            ported = cst.parse_expression(self._spell(code, node, reference)) if code else None
        except Unportable as reason:
            source.leave(node, reason)
            return updated_node
        return _in_place_of(updated_node, ported or updated_node)

    leave_Name = leave_Attribute

    def _counterpart(self, node: cst.CSTNode, reference: Reference) -> str | None:
        """The code for a dotted name, or None if it is right as it stands or ported as a call."""
        source, path = self._source, reference.path
        base, target = imports.rebound(reference.base), names.in_kerax(path)
        if base and not reference.is_certain:
            return None
        if not base and names.library_of(path) == "kerax":
            return None
        if target and source.is_called(node) and inspect.ismodule(names.exported(target)):
            raise advice.missing(path)
        if base and target == base + reference.attributes:
            return None
        if source.is_in_magic(node):
            raise Unportable("magics stay as they are. Move the code to a line of its own.")
        if not reference.is_certain:
            raise Unportable(f"{reference.root} may hold something else here. Rename one of them.")
        if _FREE_OF_TENSORFLOW.match(path) or self._describes_what_stays(node, path):
            source.keep(node)
            return None
        if operations.key_of(path) in operations.OPERATIONS:
            return None if source.is_called(node) else operations.uncalled(path)
        if path in ("tf.__version__", "tf.version.VERSION") and self._is_only_printed(node):
            return "kerax.__version__"
        if code := target or operations.constant(path):
            return code
        raise advice.missing(path)

    def _describes_what_stays(self, node: cst.CSTNode, path: str) -> bool:
        """Whether this is a dtype or a spec in the arguments of a call that is left."""
        if path != "tf.TensorSpec" and not operations.constant(path):
            return False
        calls = (each for each in self._source.ancestors(node) if isinstance(each, cst.Call))
        paths = (self._source.path(call.func) for call in calls)
        user = next((each for each in paths if each != "tf.TensorSpec"), "")
        is_known = names.in_kerax(user) or operations.key_of(user) in operations.OPERATIONS
        return user == "tf.function" or (user.startswith("tf.") and not is_known)

    def _is_only_printed(self, node: cst.CSTNode) -> bool:
        line = self._source.enclosing(node, cst.Expr)
        return line is not None and m.matches(line, m.Expr(m.Call(m.Name("print"))))

    def _spell(self, code: str, node: cst.CSTNode, reference: Reference) -> str:
        anchors = self._source.visible_imports(node, reference.imports)
        if not anchors:
            raise Unportable("its import is in another function or class. Move that to the top.")
        for statement in anchors:
            self._source.replaced[statement].add(reference.root)
        return self._source.spell(code, node, anchors)

    def leave_Call(self, original_node: cst.Call, updated_node: cst.Call) -> cst.BaseExpression:
        source, function = self._source, original_node.func
        reference = source.resolve(function)
        try:
            if reference and reference.is_certain:
                ported = self._operation(original_node, updated_node, reference)
            elif not isinstance(function, cst.Attribute):
                ported = updated_node
            elif tapes.is_ported_tape(source, function.value):
                self._watched[original_node] = tapes.port_method(source, original_node)
                ported = updated_node
            else:
                ported = methods.port_method(source, original_node, updated_node)
        except Unportable as reason:
            if reference:
                source.leave(function, reason)
            elif isinstance(function, cst.Attribute):
                source.leave(function.attr, reason, f".{function.attr.value}()")
            return updated_node
        return _in_place_of(updated_node, ported)

    def _operation(
        self, original: cst.Call, call: cst.Call, reference: Reference
    ) -> cst.BaseExpression:
        rule = operations.OPERATIONS.get(operations.key_of(reference.path))
        if rule is None:
            return call
        signature, target = rule
        arguments = Arguments(self._source, original, call, signature)
        target = target if isinstance(target, str) else target(arguments)
        return arguments.apply(target, lambda code: self._spell(code, original, reference))
