"""Methods that TensorFlow's tensors and datasets have, and JAX's and kerax's do not."""

import libcst as cst
from libcst import matchers as m

from kerax.port import imports, names
from kerax.port.advice import Unportable
from kerax.port.arguments import fill
from kerax.port.source import Import, Source, code_of

_DATASET_METHODS = (
    "group_by_window", "ignore_errors", "ragged_batch", "rebatch", "rejection_resample",
    "sparse_batch", "with_options",
)  # fmt: skip
_ADVICE = {
    "set_shape": "JAX arrays always know their shape. Remove the call.",
    "read_value": "Use the variable's .value.",
    "scatter_nd_update": "Use variable.assign with ops.scatter_update.",
}
_SHAPE = m.Attribute(attr=m.Name("shape"))
# Where an array of no axes does as well as the NumPy scalar that TensorFlow gives.
_TAKES_ARRAY = m.Attribute() | m.Subscript() | m.BinaryOperation() | m.Comparison()
_CONVERTS = m.Call(m.Name("float") | m.Name("int") | m.Name("print") | m.Name("len"))


def port_method(source: Source, original: cst.Call, call: cst.Call) -> cst.BaseExpression:
    function = cst.ensure_type(call.func, cst.Attribute)
    method, receiver = function.attr.value, function.value
    if method not in ("numpy", "get_shape", "as_list", *_ADVICE, *_DATASET_METHODS):
        return call
    ours = [i for i in source.imports if any(map(names.library_of, imports.paths_of(i)))]
    is_users = any(binding.name == method for binding in source.bindings)
    if not ours or (is_users and method != "numpy"):
        return call
    if method in _ADVICE:
        raise Unportable(_ADVICE[method])
    if method in _DATASET_METHODS and not names.is_exported(f"kerax.data.Dataset.{method}"):
        raise Unportable("kerax.data.Dataset has no such method. Do this step in a generator.")
    if call.args:
        return call
    if method == "get_shape":
        return fill("{x}.shape", call, str, x=receiver)
    if method == "as_list" and m.matches(receiver, _SHAPE):
        return fill("[*{x}]", call, str, x=receiver)
    return _numpy(source, original, call, ours) if method == "numpy" else call


def _numpy(
    source: Source, original: cst.Call, call: cst.Call, ours: list[Import]
) -> cst.BaseExpression:
    others = {p.partition(".")[0] for i in source.imports for p in imports.paths_of(i)}
    visible = sorted(
        source.visible_imports(original, ours), key=lambda i: not source.is_top_level(i)
    )
    is_defined = any(function.name.value == "numpy" for function in source.find(cst.FunctionDef))
    if "torch" in others or is_defined or not visible:
        raise Unportable("JAX arrays have no such method. If this is one, use numpy.asarray(x).")
    if m.matches(source.parents[original], m.Attribute(attr=m.Name("decode"))):
        raise Unportable("text in a kerax Dataset may be a str already. Use the element itself.")
    anchors = visible[:1] if source.is_top_level(visible[0]) else visible
    parent, receiver = source.parents[original], cst.ensure_type(call.func, cst.Attribute).value
    takes_array = m.matches(parent, _TAKES_ARRAY | m.FormattedStringExpression()) or (
        isinstance(parent, cst.Arg) and m.matches(source.parents[parent], _CONVERTS)
    )
    if isinstance(receiver, cst.BinaryOperation) and "\n" not in code_of(receiver):
        receiver = receiver.with_changes(lpar=(), rpar=())
    template = "ops.convert_to_numpy({x})" + "[()]" * (not takes_array)
    return fill(template, call, lambda code: source.spell(code, original, anchors), x=receiver)
