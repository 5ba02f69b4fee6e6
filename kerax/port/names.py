"""Where a Keras or TensorFlow name lives in kerax, checked against the package itself."""

import functools
import inspect
import re
import sys

import kerax
import kerax.tf
from kerax.keras2 import old_paths

PORTED_PACKAGES = "tensorflow|keras|tf_keras|keras_core|keras_preprocessing"
_SPELLINGS = {
    r"kerax\.tf": "tensorflow",
    r"tensorflow\.(compat|_api)\.v2": "tensorflow",
    r"tensorflow(\.python|\.compat\.v1|\.contrib)?\.keras|tf_keras|keras_core": "keras",
    r"tensorflow\.(initializers|losses|metrics|optimizers)": r"keras.\2",
    r"tensorflow\.python\.data": "tensorflow.data",
    r"keras\.(src|(api(\._v[12])?|_tf_keras)(\.keras)?)": "keras",
    r"keras_preprocessing": "keras.preprocessing",
    r"tensorflow_datasets(\.public_api)?\.load": "kerax.data.load",
    r"tensorflow": "kerax.tf",
    r"keras": "kerax",
}
_ENGINE = r"kerax\.engine(\.(base_layer|input_layer|input_spec|topology|network|saving))?"
_MOVES = (
    *((re.escape(old), home) for old, home in old_paths.MOVED.items()),
    (r"kerax\.layers\.(pooling|merging|preprocessing|rnn|normalization\w*|\w+_v2)", "kerax.layers"),
    (r"kerax\.utils\.\w+_utils?", "kerax.utils"),
    (r"kerax\.backend\.tensorflow_backend", "kerax.backend"),
    (r"(kerax\.mixed_precision)\.experimental\.set_policy", r"\2.set_global_policy"),
    (r"kerax\.mixed_precision\.experimental", "kerax.mixed_precision"),
    (r"kerax\.[\w.]+\.learning_rate_schedule", "kerax.optimizers.schedules"),
    (r"kerax\.optimizer_v2(\.[a-z_0-9]+)?", "kerax.optimizers"),
    (r"kerax\.preprocessing(\.image|\.sequence)?(?=\.)", "kerax.utils"),
    (_ENGINE, "kerax.layers"),
    (_ENGINE, "kerax.models"),
    # A class in the private module that defines it, such as keras.src.layers.rnn.lstm.LSTM.
    (r"(kerax\.(?!tf\.)\w+)(\.[a-z_0-9]+)+(?=\.[A-Z])", r"\2"),
)
_UNLISTED_MODULES = ("experimental", "legacy", "preprocessing", "wrappers")


def _moved(path: str, start: str, replacement: str) -> str:
    return re.sub(rf"^({start})(?!\w)", replacement, path)


def is_below(path: str, start: str) -> bool:
    return f"{path}.".startswith(f"{start}.")


@functools.cache
def canonical(path: str) -> str:
    """One spelling for each dotted name. It starts with `kerax` if the name is ported."""
    for start, replacement in _SPELLINGS.items():
        path = _moved(path, start, replacement)
    return path


def is_version_1(path: str) -> bool:
    return is_below(canonical(path), "kerax.tf.compat.v1")


def exported(path: str) -> object:
    """The object at a name below `kerax`. Raises AttributeError unless it is offered to users."""
    found: object = kerax
    for part in path.split(".")[1:]:
        try:
            public, found = getattr(found, "__all__", ()), getattr(found, part)
        except ImportError as missing_extra:
            raise AttributeError(str(missing_extra)) from None
        is_offered = part in (*public, *_UNLISTED_MODULES) or is_below(path, "kerax.tf")
        if inspect.ismodule(found) and not is_offered:
            raise AttributeError(f"kerax has no {path}")
    return found


def is_exported(path: str) -> bool:
    try:
        exported(path)
    except AttributeError:
        return False
    return is_below(path, "kerax")


def in_kerax(path: str) -> str | None:
    """The kerax name that means the same as this one."""
    path = canonical(path)
    return next(filter(is_exported, (path, *(_moved(path, *move) for move in _MOVES))), None)


def importable(path: str) -> str | None:
    """`in_kerax`, if an import statement can give that name."""
    target = in_kerax(path)
    return target if target and (target.rpartition(".")[0] or target) in sys.modules else None


def why_missing(path: str) -> str:
    """The reason or the nearest form, as the script would be told if it ran."""
    path, reason = canonical(path), f"kerax has no {path}"
    if is_version_1(path):
        return "TensorFlow 1's graphs and sessions are out of scope. Use TensorFlow 2's names."
    try:
        exported(path)
    except AttributeError as error:
        reason = str(error)
    if reason.endswith("."):
        return reason
    return f"{reason}. Use a name that kerax has, or write a function or subclass of your own."
