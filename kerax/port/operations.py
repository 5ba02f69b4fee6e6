"""TensorFlow's functions and constants, and what each becomes. `Arguments` reads the signatures."""

import itertools
import re
from collections.abc import Callable

import libcst as cst
from libcst import matchers as m

from kerax.port import tapes
from kerax.port.advice import Unportable
from kerax.port.arguments import Arguments
from kerax.port.source import Source

Target = str | Callable[[Arguments], str]

_DTYPES = r"bool|string|b?float16|float(32|64)|u?int(8|16|32|64)|complex(64|128)"
_CONSTANTS = {
    "newaxis": "None",
    "half": '"float16"',
    "double": '"float64"',
    "Tensor": "jax.Array",
    "image.ResizeMethod.BILINEAR": '"bilinear"',
    "image.ResizeMethod.NEAREST_NEIGHBOR": '"nearest"',
}


def key_of(path: str) -> str:
    """TensorFlow offers most functions under several of these prefixes."""
    return re.sub(r"^tf\.((math|nn|linalg|dtypes)\.)?", "", path)


def constant(path: str) -> str | None:
    key = key_of(path)
    return f'"{key}"' if re.fullmatch(_DTYPES, key) else _CONSTANTS.get(key)


def _tensor(arguments: Arguments) -> str:
    if "string" in arguments.code("dtype"):
        raise Unportable("JAX has no string dtype. Leave it out, and text stays in NumPy.")
    return "ops.convert_to_tensor"


def _variable(arguments: Arguments) -> str:
    if arguments.code("initial_value").startswith("lambda"):
        raise Unportable("kerax.Variable calls no function without arguments. Pass the value.")
    return "kerax.Variable"


def _is_used_as_array(source: Source, node: cst.CSTNode, depth: int = 0) -> bool:
    parent = source.parents[node]
    if m.matches(parent, m.Subscript(slice=[m.SubscriptElement(m.Slice())])):
        return _is_used_as_array(source, parent, depth)
    if (name := source.name_given(node)) and depth < 5:
        return any(_is_used_as_array(source, use, depth + 1) for use in source.uses(name))
    return isinstance(parent, cst.BinaryOperation | cst.UnaryOperation | cst.AugAssign) or (
        isinstance(parent, cst.Element)
        and key_of(source.path(getattr(source.enclosing(parent, cst.Call), "func", None)))
        == "concat"
    )


def _shape(arguments: Arguments) -> str:
    if _is_used_as_array(arguments.source, arguments.original):
        raise Unportable(
            "ops.shape gives a tuple, and this code computes with the shape as an array. Work on "
            "single sizes, as in (*ops.shape(x)[:-1], 2 * ops.shape(x)[-1])."
        )
    return "ops.shape"


def _split(arguments: Arguments) -> str:
    sizes = arguments.take_literal("num_or_size_splits")
    if isinstance(sizes, list | tuple):
        rest = sizes.index(-1) if -1 in sizes else len(sizes) - 1
        from_end = [-total for total in itertools.accumulate(sizes[:rest:-1])]
        sizes = [*itertools.accumulate(sizes[:rest]), *reversed(from_end)]
    return f"ops.split({{value}}, {sizes}, axis={{axis}})"


def _matmul(arguments: Arguments) -> str:
    a, b = (
        f"ops.swapaxes({{{n}}}, -1, -2)" if arguments.take_literal(f"transpose_{n}") else f"{{{n}}}"
        for n in "ab"
    )
    return f"ops.matmul({a}, {b})" if "ops" in a + b else "ops.matmul"


def _pad(arguments: Arguments) -> str:
    mode = str(arguments.take_literal("mode", "constant")).lower()
    return "ops.pad" if mode == "constant" else f'ops.pad({{tensor}}, {{paddings}}, "{mode}")'


def _where(arguments: Arguments) -> str:
    return "ops.where" if "x" in arguments.given else "ops.stack(ops.nonzero({condition}), axis=-1)"


def _top_k(arguments: Arguments) -> str:
    parent = arguments.source.parents[arguments.original]
    if not m.matches(parent, m.Subscript() | m.Assign([m.AssignTarget(m.Tuple() | m.List())])):
        raise Unportable("ops.top_k gives a plain pair. Write `values, indices = ...`, port again.")
    return "ops.top_k"


def _norm(arguments: Arguments) -> str:
    if "ord" in arguments.given and not re.fullmatch(r"-?\d+", arguments.code("axis")):
        raise Unportable("without a single axis, ord means a matrix norm in ops.norm. Give axis.")
    if "euclidean" in arguments.code("ord"):
        del arguments.given["ord"]
    return "ops.norm"


def _band_part(arguments: Arguments) -> str:
    lower, upper = arguments.take_literal("num_lower", -1), arguments.take_literal("num_upper", -1)
    code = "{input}" if lower < 0 else f"ops.triu({{input}}, {-lower})"
    return code if upper < 0 else f"ops.tril({code}, {upper})"


def _uniform(arguments: Arguments) -> str:
    dtype = arguments.code("dtype")
    if re.fullmatch(r"""["']?(\w+\.)?int(32|64)["']?""", dtype):
        arguments.defaults["minval"] = "0"
        return "kerax.random.randint"
    if dtype and "maxval" in arguments.given and not re.fullmatch(r"\S*float\d*.?", dtype):
        raise Unportable(f"dtype={dtype} decides between kerax.random.uniform and randint. Choose.")
    return "kerax.random.uniform"


def _resize(arguments: Arguments) -> str:
    method = arguments.take_literal("method", "bilinear")
    if method == "nearest":
        return 'ops.image.resize({images}, {size}, "nearest")'
    if method != "bilinear":
        raise Unportable(f"method={method!r} gives other values in ops.image.resize. Choose one.")
    smoothing = ", antialias={antialias}" * ("antialias" in arguments.given)
    return f'ops.image.resize(ops.cast({{images}}, "float32"), {{size}}{smoothing})'


def _random_flip(axis: int) -> tuple[str, str]:
    coin = "kerax.random.uniform((*ops.shape({image})[:-3], 1, 1, 1)) < 0.5"
    return "image, -seed", f"ops.where({coin}, ops.flip({{image}}, {axis}), {{image}})"


def _tape(arguments: Arguments) -> str:
    tapes.require_compiled(arguments.source, arguments.original)
    return "kerax.GradientTape"


def _family(signature: str, functions: str) -> dict[str, tuple[str, Target]]:
    """Functions of one signature. `old:new` is one whose name differs in `ops`."""
    pairs = (function.split(":") for function in functions.split())
    return {pair[0]: (signature, f"ops.{pair[-1]}") for pair in pairs}


OPERATIONS: dict[str, tuple[str, Target]] = {
    **_family("x", """abs ceil cos cosh erf erfc exp expm1 floor lgamma log log1p log_sigmoid
        logical_not negative reciprocal round rsqrt sigmoid sign sin sinh sqrt square tan tanh
        acos:arccos asin:arcsin atan:arctan acosh:arccosh asinh:arcsinh atanh:arctanh
        is_finite:isfinite is_inf:isinf is_nan:isnan is_tensor"""),
    **_family("x, y", """add subtract multiply divide divide_no_nan maximum minimum equal not_equal
        greater greater_equal less less_equal logical_and logical_or logical_xor mod floormod:mod
        floordiv:floor_divide truediv:divide pow:power"""),
    **_family("input_tensor, axis, keepdims", """reduce_all:all reduce_any:any reduce_max:max
        reduce_mean:mean reduce_min:min reduce_prod:prod reduce_sum:sum reduce_std:std
        reduce_variance:var reduce_logsumexp:logsumexp"""),
    **_family("features", "elu relu relu6 selu softplus softsign"),
    **_family("features, -beta", "silu swish"),
    **_family("logits, axis", "softmax log_softmax"),
    **_family("input", "stop_gradient identity:copy rank:ndim inv det"),
    **_family("input, axis=0, ~output_type", "argmax argmin"),
    **_family("input, axis", "expand_dims squeeze"),
    **_family("input, dtype", "zeros_like ones_like"),
    **_family("shape, dtype", "zeros ones"),
    **_family("values, axis", "stack concat:concatenate"),
    **_family("values, axis, -direction", "sort argsort"),
    **_family("x, axis=0, -exclusive, -reverse", "cumsum cumprod"),
    **_family("x, dtype", "cast"),
    **_family("*", "einsum meshgrid"),
    "add_n": ("inputs", "ops.sum(ops.stack({inputs}), axis=0)"),
    "atan2": ("y, x", "ops.arctan2"),
    "band_part": ("input, num_lower, num_upper", _band_part),
    "bias_add": ("value, bias", "ops.add"),
    "broadcast_to": ("input, shape", "ops.broadcast_to"),
    "clip_by_value": ("t, clip_value_min, clip_value_max", "ops.clip"),
    "cond": ("pred, true_fn, false_fn", "ops.cond"),
    "constant": ("value, dtype, -shape", _tensor),
    "convert_to_tensor": ("value, dtype", _tensor),
    "count_nonzero": ("input, axis, -keepdims", "ops.count_nonzero"),
    "embedding_lookup": ("params, ids, -max_norm", "ops.take({params}, {ids}, axis=0)"),
    "eye": ("num_rows, num_columns, -batch_shape, dtype", "ops.eye"),
    "fill": ("dims, value", "ops.broadcast_to({value}, {dims})"),
    "gather": ("params, indices, ~validate_indices, axis=0, -batch_dims", "ops.take"),
    "gelu": ("features, approximate", "kerax.activations.gelu"),
    "l2_loss": ("t", "ops.divide(ops.sum(ops.square({t})), 2)"),
    "l2_normalize": ("x, axis=None", "ops.normalize({x}, axis={axis}, epsilon=1e-6)"),
    "leaky_relu": ("features, alpha", "ops.leaky_relu"),
    "linspace": ("start, stop, num", "ops.linspace"),
    "map_fn": ("fn, elems, -dtype", "ops.map"),
    "matmul": ("a, b, transpose_a, transpose_b, -adjoint_a, -adjoint_b", _matmul),
    "matrix_transpose": ("a", "ops.swapaxes({a}, -1, -2)"),
    "moments": ("x, axes, -shift, keepdims", "ops.moments"),
    "norm": ("tensor, ord, axis, keepdims", _norm),
    "one_hot": ("indices, depth, -on_value, -off_value, axis, dtype", "ops.one_hot"),
    "pad": ("tensor, paddings, mode, constant_values", _pad),
    "range": ("start, limit, delta, dtype", "ops.arange"),
    "repeat": ("input, repeats, axis", "ops.repeat"),
    "reshape": ("tensor, shape", "ops.reshape"),
    "reverse": ("tensor, axis", "ops.flip"),
    "roll": ("input, shift, axis", "ops.roll"),
    "shape": ("input, ~out_type", _shape),
    "size": ("input, ~out_type", "ops.size"),
    "slice": ("input_, begin, size", "ops.slice"),
    "split": ("value, num_or_size_splits, axis=0, ~num", _split),
    "squared_difference": ("x, y", "ops.square(ops.subtract({x}, {y}))"),
    "tensordot": ("a, b, axes", "ops.tensordot"),
    "tile": ("input, multiples", "ops.tile"),
    "top_k": ("input, k=1, ~sorted", _top_k),
    "trace": ("x", "ops.trace({x}, axis1=-2, axis2=-1)"),
    "transpose": ("a, perm, -conjugate", "ops.transpose"),
    "unstack": ("value, num, axis", "ops.unstack"),
    "where": ("condition, x, y", _where),
    "sigmoid_cross_entropy_with_logits": (
        "labels, logits, from_logits=True", "ops.binary_crossentropy"),
    "softmax_cross_entropy_with_logits": (
        "labels, logits, axis, from_logits=True", "ops.categorical_crossentropy"),
    "sparse_softmax_cross_entropy_with_logits": (
        "labels, logits, from_logits=True", "ops.sparse_categorical_crossentropy"),
    "image.flip_left_right": ("image", "ops.flip({image}, -2)"),
    "image.flip_up_down": ("image", "ops.flip({image}, -3)"),
    "image.random_flip_left_right": _random_flip(-2),
    "image.random_flip_up_down": _random_flip(-3),
    "image.resize": ("images, size, method, -preserve_aspect_ratio, antialias", _resize),
    "dropout": ("x, rate, noise_shape, -seed", "kerax.random.dropout"),
    "random.categorical": ("logits, num_samples, dtype, -seed", "kerax.random.categorical"),
    "random.normal": ("shape, mean, stddev, dtype, -seed", "kerax.random.normal"),
    "random.set_seed": ("seed", "kerax.utils.set_random_seed"),
    "random.shuffle": ("value, -seed", "kerax.random.shuffle"),
    "random.truncated_normal": (
        "shape, mean, stddev, dtype, -seed", "kerax.random.truncated_normal"),
    "random.uniform": ("shape, minval, maxval, dtype, -seed", _uniform),
    "GradientTape": ("persistent, watch_accessed_variables", _tape),
    "Variable": (
        "initial_value, trainable, ~validate_shape, ~caching_device, name, -variable_def, dtype",
        _variable),
    "function": (
        "func, -input_signature, ~autograph, ~jit_compile, ~reduce_retracing, "
        "-experimental_implements, ~experimental_autograph_options, -experimental_attributes, "
        "~experimental_relax_shapes, ~experimental_compile", "kerax.function"),
    "data.experimental.cardinality": ("dataset", "kerax.data.Dataset.cardinality({dataset})"),
    "tfds.load": (
        "name, split, data_dir, batch_size, shuffle_files, download, as_supervised, with_info, "
        "builder_kwargs, download_and_prepare_kwargs, try_gcs", "kerax.data.load"),
}  # fmt: skip
for _old in ("set_random_seed", "compat.v1.set_random_seed", "compat.v1.random.set_random_seed"):
    OPERATIONS[_old] = OPERATIONS["random.set_seed"]


def uncalled(path: str) -> str:
    """What stands for a function that is passed on, as in `activation=tf.nn.relu`."""
    key = key_of(path)
    signature, target = OPERATIONS[key]
    if key in ("Variable", "GradientTape"):
        return f"kerax.{key}"
    if target is _tensor:
        return "ops.convert_to_tensor"
    if not isinstance(target, str) or "{" in target or "=" in signature:
        raise Unportable("its arguments differ in kerax. Call it in a lambda and port again.")
    return target
