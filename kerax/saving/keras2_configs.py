"""Configs that Keras 2 and earlier Keras 3 wrote, rewritten as today's."""

from typing import Any

import jax.numpy as jnp

from kerax.configs import registry, serialization
from kerax.support.types import Tensor

_INHERITED = ("kernel_initializer", "kernel_regularizer", "kernel_constraint", "groups")
# Arguments that Keras 2 wrote, and that have no bearing on what a layer computes.
_UNUSED = {
    "BatchNormalization": ("fused", "renorm_momentum"),
    "Conv1DTranspose": ("groups",),
    "Conv2DTranspose": ("groups",),
    "Conv3DTranspose": ("groups",),
    "DepthwiseConv1D": _INHERITED,
    "DepthwiseConv2D": _INHERITED,
    "MultiHeadAttention": ("query_shape", "key_shape", "value_shape"),
    "SeparableConv1D": _INHERITED,
    "SeparableConv2D": _INHERITED,
}
# TensorFlow's functions that ours match, with the keywords that ours take by position.
_SAME_NAME = (
    "abs add cast cos divide elu equal exp expand_dims greater less log matmul maximum minimum "
    "multiply negative not_equal relu relu6 reshape rsqrt selu sigmoid sin softmax softplus sqrt "
    "square squeeze stack stop_gradient subtract tanh tile transpose"
)
_TENSORFLOW_OPS = {
    **{name: name for name in _SAME_NAME.split()},
    **{f"reduce_{name}": name for name in ("mean", "sum", "max", "min", "prod")},
    **{"truediv": "divide", "pow": "power", "concat": "concatenate", "clip_by_value": "clip"},
    **{"getitem": "GetItem", "eq": "equal", "ne": "not_equal"},
}
_POSITIONAL = ("y", "b", "shape", "perm", "multiples", "clip_value_min", "clip_value_max", "other")


def keras_2_hard_sigmoid(x: Tensor) -> Tensor:
    """Keras 3 gave the name to a function with another slope."""
    return jnp.clip(0.2 * x + 0.5, 0, 1)


registry.add_built_ins("saving", {"keras_2_hard_sigmoid": keras_2_hard_sigmoid})


def upgraded(node: Any, version: tuple[int, ...]) -> Any:
    if isinstance(node, list):
        return [upgraded(item, version) for item in node]
    if not isinstance(node, dict):
        return node
    node = {key: upgraded(value, version) for key, value in node.items()}
    name = str(node.get("class_name"))
    if isinstance(node.get("config"), dict) and "ema_momentum" in node["config"]:
        # Keras 2 registers its own optimizers as "Custom>Adam".
        name = name.removeprefix("Custom>")
    if name == "__tuple__" and "items" in node:
        return node["items"]
    if name == "Sequential" and isinstance(node["config"], list):
        node["config"] = {"layers": node["config"]}
    if "training_config" in node:
        node["compile_config"] = _compile_config(node.pop("training_config"))
    config = node.get("config")
    if not isinstance(config, dict):
        return node
    if name == "Sequential" and (shape := config.pop("build_input_shape", None)):
        node["build_config"] = {"input_shape": shape}
    if "input_layers" in config and version < (3,):
        _upgrade_graph(config)
    elif registry.find_built_in(name) and not registry.find_custom(name):
        _upgrade_built_in(name, node, version)
    return node


def _upgrade_built_in(name: str, entry: dict[str, Any], version: tuple[int, ...]) -> None:
    config = entry["config"]
    if isinstance(config.get("vocabulary"), str):
        # A path on the machine that saved it. The words are among the assets.
        config["vocabulary"] = None
    if version < (3, 16):
        # Keras 3 recorded the default of `training` with each call, and overrode it when run.
        for call in entry.get("inbound_nodes", ()):
            if isinstance(call, dict) and call["kwargs"].get("training") is False:
                del call["kwargs"]["training"]
    if version >= (3,):
        return
    for key in ("rng_type", *_UNUSED.get(name, ())):
        config.pop(key, None)
    family = registry.family_of(registry.find_built_in(name))
    if family == "initializers":
        config.pop("dtype", None)
    if family in ("losses", "metrics") and not name.endswith("Wrapper"):
        config.pop("fn", None)
    if family == "optimizers" and not config.get("use_ema"):
        config.pop("ema_overwrite_frequency", None)
    for key in ("activation", "recurrent_activation"):
        if config.get(key) == "hard_sigmoid":
            config[key] = serialization.serialize(keras_2_hard_sigmoid)
    if name == "GRU":
        config.setdefault("reset_after", False)
    if name == "BatchNormalization" and isinstance(config["axis"], list) and not config["axis"][1:]:
        config["axis"] = config["axis"][0]
    if name == "MeanMetricWrapper" and isinstance(config.get("fn"), str):
        config["fn"] = _function(config["fn"], "keras.metrics")
    for key in ("function", "output_shape", "mask") if name == "Lambda" else ():
        kind = config.pop(f"{key}_type", None)
        config.pop("module" if key == "function" else f"{key}_module", None)
        if kind == "lambda":
            code = dict(zip(("code", "defaults", "closure"), config[key], strict=True))
            config[key] = {"class_name": "__lambda__", "config": code}
        elif kind == "function":
            config[key] = _function(config[key], "keras.backend")


def _function(name: str, module: str) -> dict[str, Any]:
    return {"module": module, "class_name": "function", "config": name}


def _compile_config(training: dict[str, Any] | None) -> dict[str, Any]:
    if not training:
        return {}
    config = {key: training.get(key) for key in ("loss", "loss_weights")}
    for key in ("metrics", "weighted_metrics"):
        # They are stored in one list for each output.
        given = training.get(key)
        is_single = (
            isinstance(given, list) and len(given) == 1 and isinstance(given[0], list | None)
        )
        config[key] = given[0] if is_single else given  # type: ignore[index]
    return {**config, "optimizer": training["optimizer_config"]}


def _upgrade_graph(config: dict[str, Any]) -> None:
    references: dict[str, list[list[Any]]] = {}

    def tensor(node: Any) -> Any:
        if isinstance(node, dict):
            is_slice = node.keys() == {"start", "stop", "step"}
            inner = {key: tensor(value) for key, value in node.items()}
            return {"class_name": "__slice__", "config": inner} if is_slice else inner
        if not _is_reference(node):
            return [tensor(item) for item in node] if isinstance(node, list) else node
        if node[0] == "_CONSTANT_VALUE":
            return node[2]
        references.setdefault(node[0], []).append(history := node[:3])
        return {"class_name": "__keras_tensor__", "config": {"keras_history": history}}

    for entry in config["layers"]:
        is_op = entry["class_name"] in ("TFOpLambda", "SlicingOpLambda")
        calls = []
        for call in entry["inbound_nodes"]:
            first = tensor(call)
            if isinstance(first, list) and len(first) == 1 and not is_op:
                first = first[0]
            calls.append({"args": [first], "kwargs": tensor(_keywords(call))})
        entry["inbound_nodes"] = calls
        if is_op:
            _upgrade_operation(entry)
    outputs = {}
    tensor(config["output_layers"])
    for entry in config["layers"]:
        # A nested model's calls count from one if it had an Input when it was saved.
        own = references.get(entry["name"], [])
        first = (
            min((history[1] for history in own), default=0) if "layers" in entry["config"] else 0
        )
        for history in own:
            history[1] -= first
        outputs[entry["name"]] = int("input_layers" in entry["config"]) - first
    config["output_layers"] = _shifted(config["output_layers"], outputs)
    config["extras"] = [
        [entry["config"].get("metric_name"), _history(entry)]
        for entry in config["layers"]
        if entry["class_name"] in ("AddLoss", "AddMetric")
    ]
    config["layers"] = [
        e for e in config["layers"] if e["class_name"] not in ("AddLoss", "AddMetric")
    ]


def _history(entry: dict[str, Any]) -> Any:
    return entry["inbound_nodes"][0]["args"][0]["config"]["keras_history"]


def _is_reference(node: Any) -> bool:
    is_list = isinstance(node, list) and len(node) in (3, 4)
    return is_list and isinstance(node[0], str) and isinstance(node[1], int)


def _keywords(call: Any) -> dict[str, Any]:
    """Each tensor of a call's first argument carries the same copy of its keywords."""
    while not _is_reference(call):
        call = next(iter(call.values())) if isinstance(call, dict) else call[0]
    given = call[3] if call[3:] else {}
    return {key: value for key, value in given.items() if key != "constants" or value is not None}


def _shifted(node: Any, shifts: dict[str, int]) -> Any:
    if _is_reference(node):
        return [node[0], node[1] + shifts[node[0]], node[2]]
    if isinstance(node, dict):
        return {key: _shifted(value, shifts) for key, value in node.items()}
    return [_shifted(item, shifts) for item in node]


def _upgrade_operation(entry: dict[str, Any]) -> None:
    function = entry["config"]["function"]
    name = _TENSORFLOW_OPS.get(function.rpartition(".")[2], f"tf.{function}")
    entry.update(module="keras.src.ops", class_name=name, config={})
    for call in entry["inbound_nodes"]:
        given = {k: v for k, v in call["kwargs"].items() if k != "name" and v is not None}
        call["args"] += [given.pop(key) for key in (*_POSITIONAL, "slice_spec") if key in given]
        call["kwargs"] = {key: value for key, value in given.items() if value is not False}
