"""Where a Keras or TensorFlow name lives in kerax, checked against the package itself."""

import inspect
import re
from collections.abc import Callable

import kerax
from kerax.keras2 import old_paths

_SPELLINGS = {
    r"tensorflow": "tf",
    r"tf\.compat\.v2": "tf",
    r"tf(\.python|\.compat\.v1|\.contrib)?\.keras|tf_keras|keras_core": "keras",
    r"tf\.(initializers|losses|metrics|optimizers)": r"keras.\2",
    r"keras\.(src|(api(\._v[12])?|_tf_keras)(\.keras)?)": "keras",
    r"keras_preprocessing": "keras.preprocessing",
    r"tensorflow_datasets(\.public_api)?": "tfds",
}
_ENGINE = r"kerax\.engine(\.(base_layer|input_layer|input_spec|topology|network|saving))?"
_Replacement = str | Callable[[re.Match[str]], str]
_MOVES: tuple[tuple[str, _Replacement], ...] = (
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
    (r"(kerax\.\w+)(\.[a-z_0-9]+)+(?=\.[A-Z])", r"\2"),
    (r"tf\.data\.Dataset", "kerax.data.Dataset"),
    (r"tf\.data(\.experimental)?\.(AUTOTUNE|(INFINITE|UNKNOWN)_CARDINALITY)", r"kerax.data.\3"),
    (r"tf\.TensorSpec", "kerax.data.TensorSpec"),
    (r"tf\.(zeros|ones|constant|random_normal|random_uniform)_initializer",
     lambda found: "kerax.initializers." + found[2].title().replace("_", "")),
)  # fmt: skip
_OLD_NAMESPACES = ("experimental", "legacy", "preprocessing")


def _moved(path: str, start: str, replacement: _Replacement) -> str:
    return re.sub(rf"^({start})(?!\w)", replacement, path)


def canonical(path: str) -> str:
    """One spelling for each dotted name, which starts with `keras`, `tf` or `tfds`."""
    for start, replacement in _SPELLINGS.items():
        path = _moved(path, start, replacement)
    return path


def of_import(path: str) -> str:
    """`canonical`, except that a package really named `tf`, as ROS has, is not TensorFlow."""
    return canonical(_moved(path, "tf|tfds", r".\1"))


def library_of(path: str) -> str | None:
    root = path.partition(".")[0]
    return root if root in ("keras", "kerax", "tf", "tfds") else None


def exported(path: str) -> object:
    """The object at a dotted name. Raises AttributeError unless kerax offers it to users."""
    root, *parts = path.split(".")
    if root != "kerax":
        raise AttributeError(path)
    found: object = kerax
    for part in parts:
        public, found = getattr(found, "__all__", ()), getattr(found, part)
        if inspect.ismodule(found) and part not in (*public, *_OLD_NAMESPACES):
            raise AttributeError(path)
    return found


def is_exported(path: str) -> bool:
    try:
        exported(path)
    except AttributeError:
        return False
    return True


def in_kerax(path: str) -> str | None:
    """The kerax name that means the same as this one and takes the same arguments."""
    path = _moved(path, "keras", "kerax")
    if is_exported(path):
        return path
    return next(filter(is_exported, (_moved(path, *move) for move in _MOVES)), None)
