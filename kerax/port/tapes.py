"""Gradient tapes, which in kerax work only in compiled steps, and what else differs there."""

import re

import libcst as cst
from libcst import matchers as m

from kerax.port import names
from kerax.port.advice import Unportable
from kerax.port.source import Source, code_of

_COMPILERS = ("tf.function", "kerax.function")
_STEPS = ("train_step", "test_step", "predict_step", "compute_loss", "call")
_KNOWN_WHILE_TRACING = ("shape", "rank", "ndim", "size", "dtype", "is_tensor", "executing_eagerly")


def is_compiled(
    source: Source, node: cst.CSTNode, callers: tuple[cst.FunctionDef, ...] = ()
) -> bool:
    """Whether this file runs `node` only inside steps that kerax compiles."""
    function = source.enclosing(node, cst.FunctionDef)
    if function is None or function in callers:
        return function is not None
    decorators = (getattr(d.decorator, "func", d.decorator) for d in function.decorators)
    if any(source.path(decorator) in _COMPILERS for decorator in decorators):
        return True
    name, owner = function.name.value, source.enclosing(function, cst.FunctionDef, cst.ClassDef)
    if not isinstance(owner, cst.ClassDef):
        uses = source.uses(function.name) if function.name in source.scopes else []
    elif name in _STEPS and _is_layer(source, owner):
        return True
    else:
        uses = [each for each in source.find(cst.Attribute) if each.attr.value == name]
    return bool(uses) and all(
        _is_passed_to_compiler(source, use) or is_compiled(source, use, (*callers, function))
        for use in uses
    )


def _is_layer(source: Source, owner: cst.ClassDef) -> bool:
    return any(
        names.library_of(source.path(base.value)) in ("keras", "kerax")
        or any(
            isinstance(b.node, cst.ClassDef) and b.node is not owner and _is_layer(source, b.node)
            for b in source.referents(base.value)
        )
        for base in owner.bases
    )


def _is_passed_to_compiler(source: Source, node: cst.CSTNode) -> bool:
    call = source.enclosing(node, cst.Call)
    return call is not None and source.path(call.func) in _COMPILERS


def require_compiled(source: Source, tape: cst.CSTNode) -> None:
    if not is_compiled(source, tape):
        raise Unportable(
            "a tape works only in a compiled step. Put the `with` block, tape.gradient and "
            "apply_gradients in one function that returns what you print or keep, decorate it "
            "with @tf.function, and port again."
        )


def is_ported_tape(source: Source, node: cst.CSTNode) -> bool:
    for binding in source.referents(node):
        item = source.parents.get(source.parents[binding.node])
        made = item.item if isinstance(item, cst.WithItem) else source.assigned(binding)
        if not isinstance(made, cst.Call):
            continue
        path = source.path(made.func)
        if path == "kerax.GradientTape" or (
            path == "tf.GradientTape" and is_compiled(source, made)
        ):
            return True
    return False


def port_method(source: Source, call: cst.Call) -> cst.BaseAssignTargetExpression | None:
    """Checks a call on a tape. Returns what its result must be assigned to, if anything."""
    method = cst.ensure_type(call.func, cst.Attribute).attr.value
    if not names.is_exported(f"kerax.GradientTape.{method}"):
        raise Unportable("kerax's tape has only watch and gradient. Use jax.jacobian or jax.vjp.")
    if method == "gradient" and len(call.args) > 2:
        raise Unportable("it takes only target and sources. Weight the target itself instead.")
    if method != "watch" or not call.args or not isinstance(source.parents[call], cst.Expr):
        return None
    watched = call.args[0].value
    parts = [e.value for e in watched.elements] if hasattr(watched, "elements") else [watched]
    if all(_is_variable(source, part) for part in parts):
        return None
    scope = source.scopes[call]
    is_local = all(isinstance(p, cst.Name) and p.value in scope.assignments for p in parts)
    if not (is_local and isinstance(watched, cst.BaseAssignTargetExpression)):
        raise Unportable(
            "kerax follows the array that watch returns. Write `x = tape.watch(...)` with a new "
            "local x, and use that x from there on."
        )
    return watched


def _is_variable(source: Source, node: cst.CSTNode) -> bool:
    made = [getattr(source.assigned(binding), "func", None) for binding in source.referents(node)]
    if made and all(source.path(each).endswith(".Variable") for each in made):
        return True
    return bool(re.search(r"\.((trainable_)?(variables|weights)|kernel|bias)$", code_of(node)))


def check_branch(source: Source, statement: cst.If | cst.While | cst.IfExp) -> None:
    """Lists an `if` or `while` on a tensor, which AutoGraph compiles and JAX does not."""
    for call in m.findall(statement.test, m.Call()):
        path = source.path(cst.ensure_type(call, cst.Call).func)
        is_tensor = re.match(r"tf\.|kera[sx]\.(ops|random)\.", path)
        if is_tensor and path.rpartition(".")[2] not in _KNOWN_WHILE_TRACING:
            if is_compiled(source, statement):
                remedy = "Use ops.where, ops.cond or ops.while_loop."
                source.leave(
                    statement,
                    f"Python cannot test one in a compiled step. {remedy}",
                    "A branch on a tensor",
                )
            return
