import csv
import inspect
import operator
import runpy
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

import kerax
from kerax import activations, initializers, layers, losses, metrics, optimizers
from kerax.keras2 import left_out
from kerax.port.names import in_kerax

LEFT_OUT = (
    "estimator",
    "dtensor",
    "layers.DenseFeatures",
    "layers.TFSMLayer",
    "backend.experimental",
)
# Names that scripts in the ranking made up for their own subclasses and functions.
THEIR_OWN = "c_optimizer d_optimizer g_optimizer loss_fn sampler loss_thresold metrics=my_accuracy"
THEIR_OWN_ROWS = {"fit_arg.optimizer"}
# These are not names. test_habits.py and the tests of data and saving cover them.
PATTERNS = ("import", "tf", "legacy")
LOOKUPS = {
    "activation": activations.get,
    "kernel_initializer": initializers.get,
    "loss": losses.get,
    "metrics": metrics.get,
    "optimizer": optimizers.get,
}


@pytest.fixture(scope="module")
def ranking(shared):
    with open(shared / "api-usage.tsv") as table:
        return [(row["namespace"], row["name"]) for row in csv.DictReader(table, delimiter="\t")]


def test_every_name_in_the_ranking_is_there(ranking):
    model = kerax.Sequential([kerax.Input((2,)), layers.Dense(1)])
    model.compile("sgd", "mse")
    owners = model, model.optimizer, metrics.Mean(), layers.TextVectorization

    def is_there(kind, name):
        rest = name.partition(".")[2]
        if kind in ("method", "attr", "override"):
            return any(hasattr(owner, rest) for owner in owners)
        if kind in ("fit_arg", "compile_arg"):
            return rest in inspect.signature(getattr(model, kind.removesuffix("_arg"))).parameters
        try:
            if kind == "string":
                argument, value = rest.split("=")
                return LOOKUPS[argument](value) is not None
            return operator.attrgetter(rest if kind == "subclass" else name)(kerax) is not None
        except (AttributeError, ValueError):
            return False

    missing = {name for kind, name in ranking if kind not in PATTERNS and not is_there(kind, name)}
    expected = {
        name
        for _, name in ranking
        if name.startswith(LEFT_OUT) or name.partition(".")[2] in THEIR_OWN.split()
    }
    assert missing == expected | THEIR_OWN_ROWS


def test_what_is_left_out_says_so_by_attribute_and_by_import():
    _assert_said_to_be_left_out(["applications.RegNetX002", *LEFT_OUT])


def test_what_the_ranking_has_and_kerax_leaves_out_says_so(ranking):
    _assert_said_to_be_left_out([name for _, name in ranking if name.startswith(LEFT_OUT)])


def _assert_said_to_be_left_out(names):
    says_so = "only in TensorFlow|not part of kerax"
    for name in names:
        with pytest.raises(AttributeError, match=says_so):
            operator.attrgetter(name)(kerax)
        with pytest.raises(ImportError, match=says_so):
            exec("from {0} import {2}".format(*f"kerax.{name}".rpartition(".")))
    with pytest.raises(ImportError, match=says_so):
        from kerax import estimator  # noqa: F401


def test_a_regularizer_of_ones_own_and_a_lone_metric_name_reach_the_logs():
    class Total(kerax.regularizers.Regularizer):
        def __call__(self, x):
            return x.sum()

    dense = layers.Dense(1, kernel_initializer="ones", kernel_regularizer=Total())
    model = kerax.Sequential([kerax.Input((3,)), dense])
    model.compile("sgd", "mse", metrics="rmse")
    assert model.evaluate(np.ones((2, 3)), np.ones((2, 1)), verbose=0) == [4 + 3, 2]


def test_old_names_for_noise_and_for_pictures():
    noise = np.asarray(kerax.backend.random_normal((4000,), mean=5, stddev=2))
    np.testing.assert_allclose([noise.mean(), noise.std()], [5, 2], atol=0.15)
    picture = kerax.preprocessing.image.array_to_img([[[1.0], [2.0], [6.0]]])
    assert (picture.mode, np.asarray(picture).tolist()) == ("L", [[0, 51, 255]])


def _public(module):
    for name in module.__all__:
        thing = getattr(module, name)
        yield f"{module.__name__}.{name}", thing
        if inspect.ismodule(thing):
            yield from _public(thing) if thing.__name__.startswith(f"{module.__name__}.") else ()


def test_every_public_name_has_a_docstring():
    found = {n: x for n, x in _public(kerax) if callable(x) or inspect.ismodule(x)}
    assert "kerax.optimizers.schedules.CosineDecay" in found
    # A dataclass without a docstring is given its signature as one.
    bare = [n for n, x in found.items() if not x.__doc__ or x.__doc__.startswith(f"{x.__name__}(")]
    assert not bare


def _paths_in(module, path=()):
    for name, thing in vars(module).items():
        if name.startswith("_") or name == "src":
            continue
        if not inspect.ismodule(thing):
            yield ".".join([*path, name])
        elif thing.__name__.startswith("keras.") and ".src" not in thing.__name__:
            yield from _paths_in(thing, (*path, name))


def test_every_name_of_keras_exists_or_says_why_not(keras):
    found, unexplained = 0, []
    for path in _paths_in(keras):
        try:
            found += operator.attrgetter(path)(kerax) is not None
        except AttributeError as error:
            if str(error) not in left_out.REFUSALS.values():
                unexplained.append(path)
    assert not unexplained
    assert found >= 1380


def test_the_manual_lists_each_name_that_is_left_out():
    hook = runpy.run_path(str(Path(__file__).parents[1] / "docs/reference.py"))["on_page_markdown"]
    table = hook("", SimpleNamespace(file=SimpleNamespace(src_uri="differences.md")))
    names = [path.removeprefix("kerax.") for path in left_out.REFUSALS if "*" not in path]
    assert all(f"`{name}`" in table for name in names)
    _assert_said_to_be_left_out([name for name in names if not name.endswith(".quantize")])


def test_quantization_is_refused_however_it_is_asked_for(keras):
    policy = keras.dtype_policies.serialize(keras.dtype_policies.get("int8_from_float32"))
    for ask in (
        lambda: kerax.Sequential().quantize("int8"),
        lambda: layers.Dense(1, dtype="int8_from_float32"),
        lambda: layers.Dense(1, dtype=policy),
        lambda: layers.Dense.from_config({"units": 1, "dtype": policy}),
        lambda: layers.deserialize(keras.layers.serialize(keras.layers.TernaryDense(1))),
    ):
        with pytest.raises((NotImplementedError, ValueError), match="is for quantization"):
            ask()


@pytest.mark.parametrize("name", ["distillation", "tree", "visualization", "wrappers"])
def test_port_finds_the_modules_that_are_imported_on_first_use(name):
    pytest.importorskip("sklearn")
    assert in_kerax(f"keras.{name}") == f"kerax.{name}"
