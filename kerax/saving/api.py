"""Saving and loading models and their weights."""

import contextlib
import functools
import os
import tempfile
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

import jax

from kerax.checkpoints import models as model_checkpoints
from kerax.configs import lambdas, registry, serialization
from kerax.core.scope import current_scope
from kerax.saving import containers, keras2_configs, limits, migrations, state
from kerax.saving.saveable import Saveable
from kerax.support import errors, files
from kerax.support.files import PathLike, Place
from kerax.support.types import Config

_KINDS = {"keras": "zip", "h5": "hdf5", "hdf": "hdf5", "hdf5": "hdf5", "tf": "folder"}
CustomObjects = Mapping[str, object] | None
# Called with each path that `save_weights` has written, for `tf.train.latest_checkpoint`.
after_saving_weights: list[Callable[[Place], None]] = []
# Called after `load_weights` with the model, the open file and its path, for EfficientNet.
after_loading_weights: list[Callable[[Saveable, containers.Saved, Place], None]] = []


def save_model(
    model: Saveable,
    filepath: PathLike,
    overwrite: bool = True,
    zipped: bool | None = None,
    *,
    include_optimizer: bool = True,
    save_format: str | None = None,
) -> None:
    """Writes a whole model: as HDF5 for `.h5`, as a folder with no suffix, else as a Keras zip.

    A `filepath` that ends in `.onnx` is exported, and cannot be loaded again.
    """
    path = _target(model, filepath, overwrite)
    if save_format is None and zipped is None:
        if path.suffix.lower() == ".onnx" and not _is_folder(filepath, path):
            return model.export(path, "onnx")
        require_suffix(filepath, weights_only=False)
    suffix = path.suffix[1:].lower() or ("keras" if path.is_file() else "tf")
    kind = _KINDS.get("tf" if _is_folder(filepath, path) else suffix, "zip")
    if save_format is not None:
        kind = _KINDS[errors.one_of("save_format", save_format, _KINDS)]
    if zipped is not None:
        kind = "zip" if zipped else "folder"
    config = serialization.serialize(model)
    if include_optimizer and (compiled := model.get_compile_config()):
        config["compile_config"] = serialization.serialize(compiled)
    _write(model, path, kind, config, include_optimizer)


def save_weights(
    model: Saveable, filepath: PathLike, overwrite: bool = True, *, save_format: str | None = None
) -> None:
    """Writes a model's weights and training state as HDF5."""
    errors.one_of("save_format", save_format, (None, "h5", "hdf5", "tf"))
    if save_format is None:
        require_suffix(filepath, weights_only=True)
    path = _target(model, filepath, overwrite)
    # TensorFlow lets a script write a first checkpoint before there are weights.
    is_new_checkpoint = not path.suffix and not path.exists()
    if not (model.built or model.weights or is_new_checkpoint):
        raise ValueError(
            f"Model '{model.name}' has no weights yet. Give it an Input, or call it on data."
        )
    kind = "folder" if _is_folder(filepath, path) else "hdf5"
    _write(model, path, kind, None, include_optimizer=True)
    for announce in after_saving_weights if jax.process_index() == 0 else ():
        announce(path)


def require_suffix(filepath: PathLike, weights_only: bool) -> None:
    # Keras 2 wrote HDF5 weights under ".keras" too.
    own = (".weights.h5", ".keras") if weights_only else (".keras", ".zip")
    files.path_for("filepath", filepath, *own, ".h5", ".hdf", ".hdf5")


def _write(
    model: Saveable, path: Place, kind: str, config: Config | None, include_optimizer: bool
) -> None:
    write_state = functools.partial(state.write, model, include_optimizer)
    if jax.process_index() == 0:
        containers.write(path, kind, config, write_state)
    elif any(w.layout and not w.layout.is_fully_replicated for w in model.weights):
        # Only the first process keeps a file, but it needs the others' shards in the same order.
        with tempfile.TemporaryDirectory() as discarded:
            containers.write(Path(discarded, path.name), kind, config, write_state)


def _is_folder(filepath: PathLike, path: Place) -> bool:
    return os.fspath(filepath).endswith(("/", os.sep)) or path.is_dir()


def _require_model(model: object) -> None:
    if not hasattr(model, "get_compile_config"):
        raise TypeError(f"model must be a kerax Model, got {model!r}. Put a layer in a Sequential.")
    if current_scope():
        raise RuntimeError("A compiled step cannot save or load a model. Do it in a callback.")


def _target(model: Saveable, filepath: PathLike, overwrite: bool) -> Place:
    _require_model(model)
    path = files.as_place("filepath", filepath)
    if not overwrite and (path / containers.WEIGHTS if path.is_dir() else path).exists():
        raise FileExistsError(f"'{path}' exists, and overwrite=False. Choose another path.")
    return path


def load_model(
    filepath: PathLike,
    custom_objects: CustomObjects = None,
    compile: bool = True,
    safe_mode: bool = True,
) -> Any:
    """Opens a model that kerax, Keras 3 or Keras 2 saved. It runs no code from the file.

    Your own classes, functions and modules are found in `custom_objects` or by registration.
    `safe_mode=False` also accepts Python lambdas, which are code.
    """
    path = files.as_place("filepath", filepath)
    with _opened(path) as saved, _reading(custom_objects, safe_mode, f"'{path}'"):
        if saved.config is None:
            raise ValueError(
                f"'{path}' holds weights alone. Create the model in code, and call load_weights."
            )
        config = keras2_configs.upgraded(saved.config, saved.keras_version)
        if saved.kerax_format == 1:
            migrations.keep_listed_order(config)
        with limits.weights_within(saved.arrays.value_count):
            model = _model_from(config)
            state.build_as_saved(model, saved)
            state.adapt_as_saved(model, saved)
        state.freeze_as_saved(model, saved)
        state.mark_lost_losses(model, saved)
        migrations.keep_masking(model, saved)
        if compile and config.get("compile_config"):
            model.compile_from_config(config["compile_config"])
        state.load(model, saved, whole=True)
    return model


@contextlib.contextmanager
def _opened(path: Place) -> Iterator[containers.Saved]:
    with model_checkpoints.as_file(path) as file, containers.opened(file) as saved:
        yield saved


def _model_from(config: Config) -> Any:
    model = serialization.deserialize(config, family="models")
    if not hasattr(model, "get_compile_config"):
        raise ValueError(f"The config is invalid: it describes a {type(model).__name__}, no model.")
    return model


@contextlib.contextmanager
def _reading(custom_objects: CustomObjects, safe_mode: bool, source: str) -> Iterator[None]:
    if not isinstance(custom_objects, Mapping | None):
        raise TypeError(f"custom_objects must be a dict by name, got {custom_objects!r}.")
    try:
        with registry.custom_object_scope(custom_objects), lambdas.safe_mode(safe_mode):
            yield
    except (LookupError, AttributeError, TypeError) as error:
        raise ValueError(
            f"The model in {source} cannot be rebuilt: {error!r}. Either its config is invalid, or "
            "a class no longer takes what its get_config returned. You can still create the model "
            "in code and call load_weights."
        ) from error


def load_weights(
    model: Saveable, filepath: PathLike, skip_mismatch: bool = False, *, by_name: bool = False
) -> None:
    """Reads weights into a model of the same structure, or with `by_name` into like-named layers.

    If any do not fit, none are loaded, unless `skip_mismatch` lets those layers keep their own.
    """
    _require_model(model)
    path = files.as_place("filepath", filepath)
    with _opened(path) as saved:
        if not model.built and not by_name:
            with limits.weights_within(saved.arrays.value_count):
                state.build_as_saved(model, saved)
        state.load(model, saved, skip_mismatch, by_name)
        for follow in after_loading_weights:
            follow(model, saved, path)


def model_from_json(json_string: str, custom_objects: CustomObjects = None) -> Any:
    """A model with new weights, from what `to_json` returned in kerax or in Keras."""
    config = limits.parse_json(json_string)
    with _reading(custom_objects, True, "json_string"):
        version = containers.version_of(config.get("keras_version"))
        return _model_from(keras2_configs.upgraded(config, version))


def serialize_keras_object(obj: object) -> Any:
    """A layer, model, optimizer, function or structure of them as plain data."""
    return serialization.serialize(obj)


def deserialize_keras_object(
    config: object, custom_objects: CustomObjects = None, safe_mode: bool = True
) -> Any:
    """The reverse of `serialize_keras_object`."""
    with lambdas.safe_mode(safe_mode):
        return serialization.deserialize(config, custom_objects)


def get_registered_object(name: str, custom_objects: CustomObjects = None) -> Any:
    """The class or function that is registered under `name`, or None."""
    with registry.custom_object_scope(custom_objects):
        return registry.find_custom(name)
