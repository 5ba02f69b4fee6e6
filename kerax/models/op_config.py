"""Calls of `ops` and operators in a config, where Keras writes each as a class of its own."""

import inspect
import operator
from collections.abc import Mapping
from typing import Any

from kerax import symbolic
from kerax.configs import registry, serialization

_OPERATORS = {
    "add": "Add", "sub": "Subtract", "mul": "Multiply", "truediv": "TrueDivide", "mod": "Mod",
    "floordiv": "FloorDivide", "pow": "Power", "matmul": "Matmul", "and_": "LogicalAnd",
    "or_": "LogicalOr", "xor": "LogicalXor", "lt": "Less", "le": "LessEqual", "gt": "Greater",
    "ge": "GreaterEqual", "eq": "Equal", "ne": "NotEqual", "neg": "Negative", "abs": "Absolute",
    "invert": "LogicalNot", "getitem": "GetItem",
}  # fmt: skip
_KERAS_MODULES = {
    **dict.fromkeys(["_activations", "_ctc", "_networks", "_patches"], "nn"),
    **{"convolution": "nn", "pooling": "nn", "_rearrange": "einops", "_derivatives": "linalg"},
    **{"_tensors": "core", "_math": "math", "image": "image", "linalg": "linalg"},
}
_CLASS_NAMES = {
    "divide": "TrueDivide",
    "ctc_decode": "CTCDecode",
    "istft": "ISTFT",
    "stft": "STFT",
    "batch_normalization": "BatchNorm",
    "layer_normalization": "LayerNorm",
    "rms_normalization": "RMSNorm",
}


def describe(node: symbolic.Node) -> tuple[dict[str, Any], list[Any], dict[str, Any]]:
    """The entry, and the arguments that stay in the call. The rest are in the entry's config."""
    function, args, kwargs = node.operation.function, list(node.args), dict(node.kwargs)
    name, options = function.__name__, dict[str, Any]()
    if name in _OPERATORS and getattr(operator, name) is function:
        class_name, module, reference = _OPERATORS[name], "numpy", name
    else:
        class_name = _CLASS_NAMES.get(name) or "".join(map(str.capitalize, name.split("_")))
        module = _KERAS_MODULES.get(function.__module__.rpartition(".")[2], "numpy")
        reference = serialization.function_entry(function)
        names, takes_more = _positional_names(function)
        if takes_more and not symbolic.symbolic_leaves(args[: len(names)]):
            options, args = dict(zip(names, args, strict=False)), args[len(names) :]
        elif not takes_more:
            while args and not _is_operand(names[len(args) - 1], args[-1]):
                options[names[len(args) - 1]] = args[-1]
                args.pop()
        options |= {k: kwargs.pop(k) for k in list(kwargs) if not _is_operand(k, kwargs[k])}
    entry = {
        "module": f"keras.src.ops.{module}",
        "class_name": class_name,
        "config": serialization.serialize(options),
        "registered_name": class_name,
        "function": reference,
    }
    return entry, args, kwargs


def _is_operand(name: str, value: Any) -> bool:
    return name in ("x1", "x2", "indices") or bool(symbolic.symbolic_leaves(value))


def _positional_names(function: Any) -> tuple[list[str], bool]:
    parameters = inspect.signature(function).parameters.values()
    names = [p.name for p in parameters if p.kind is p.POSITIONAL_OR_KEYWORD]
    return names, any(p.kind is p.VAR_POSITIONAL for p in parameters)


def is_operation(entry: Mapping[str, Any]) -> bool:
    if "module" in entry:
        return str(entry["module"]).startswith(("keras.src.ops", "keras.src.activations"))
    # HDF5 files name no modules, but every layer's config there has a dtype or layers.
    is_layer = entry["config"].keys() & {"trainable", "layers", "batch_shape", "batch_input_shape"}
    return not is_layer and not registry.find_custom(entry["class_name"])


def call(entry: Mapping[str, Any], args: list[Any], kwargs: dict[str, Any]) -> Any:
    """Records the call that an entry describes, and returns its symbolic outputs."""
    function = _function_of(entry)
    if function is operator.getitem and isinstance(args[1], list):
        args = [args[0], tuple(args[1])]
    known = inspect.signature(function).parameters
    options = {
        name: tuple(value) if isinstance(value, list) else value
        for name, value in serialization.deserialize(entry["config"]).items()
        if name != "name" and (name in known or value not in (None, False))
    }
    names, takes_more = _positional_names(function)
    if takes_more:
        args = [*(options.pop(name) for name in names if name in options), *args]
    elif options:
        options |= dict(zip([name for name in names if name not in options], args, strict=False))
        bound = inspect.signature(function).bind_partial(**options)
        args, options = list(bound.args), bound.kwargs
    operation = symbolic.Operation(function)
    operation.name = entry["name"]
    return symbolic.record(operation, args, {**options, **kwargs})


def _function_of(entry: Mapping[str, Any]) -> Any:
    name, reference = entry["class_name"], entry.get("function")
    if isinstance(reference, Mapping):
        found = serialization.deserialize(reference)
        if isinstance(found, type):
            raise ValueError(f"The config is invalid: the operation '{name}' is a class.")
        return found
    if reference in _OPERATORS or name == "GetItem":
        return getattr(operator, reference if reference in _OPERATORS else "getitem")
    family = "activations" if "activations" in entry.get("module", "") else "ops"
    ours = next((key for key, theirs in _CLASS_NAMES.items() if theirs == name), name)
    try:
        return registry.find(family, ours, "operation")
    except ValueError:
        raise ValueError(
            f"The model uses '{name}', an operation that kerax lacks. Write a function "
            f"that does the same, and pass custom_objects={{'{name}': ...}}."
        ) from None
