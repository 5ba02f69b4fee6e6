import jax
import numpy as np
import pytest
import scipy.stats

from kerax import initializers
from kerax.core import seeds

RANDOM = [
    *[
        (f"{rule}{kind}", {})
        for rule in ("Glorot", "He", "Lecun")
        for kind in ("Normal", "Uniform")
    ],
    ("RandomNormal", {"mean": 1.0, "stddev": 2.0}),
    ("TruncatedNormal", {"mean": 1.0, "stddev": 2.0}),
    ("RandomUniform", {"minval": 1.0, "maxval": 3.0}),
    ("VarianceScaling", {"scale": 3.0, "mode": "fan_out", "distribution": "untruncated_normal"}),
    ("VarianceScaling", {"distribution": "normal"}),
    ("GlorotUniform", {"input_axes": [0], "output_axes": [2]}),
    ("Orthogonal", {"gain": 2.0}),
]
FIXED = [
    ("Zeros", {}, (2, 3)),
    ("Ones", {}, (2, 3)),
    ("Constant", {"value": 2.5}, (2, 3)),
    ("Identity", {"gain": 2.0}, (2, 3)),
    ("STFT", {}, (8, 1, 5)),
    ("STFT", {"side": "imag", "scaling": "spectrum", "periodic": True}, (8, 1, 5)),
]


@pytest.mark.parametrize(("name", "kwargs"), RANDOM)
def test_distributions(keras, name, kwargs):
    ours, theirs = (getattr(m, name)(seed=1, **kwargs) for m in (initializers, keras.initializers))
    assert ours.get_config() == theirs.get_config()
    got, expected = np.ravel(ours((4, 50, 100))), np.ravel(theirs((4, 50, 100)))
    assert scipy.stats.ks_2samp(got, expected).pvalue > 1e-3
    assert got.std() == pytest.approx(expected.std(), rel=0.02)
    loaded = initializers.deserialize(keras.initializers.serialize(theirs))
    np.testing.assert_array_equal(loaded((4, 50, 100)).ravel(), got, strict=True)


@pytest.mark.parametrize(("name", "kwargs", "shape"), FIXED)
def test_fixed_values(keras, name, kwargs, shape):
    ours, theirs = (getattr(m, name)(**kwargs) for m in (initializers, keras.initializers))
    assert ours.get_config() == theirs.get_config()
    np.testing.assert_allclose(ours(shape), theirs(shape), atol=1e-6, strict=True)


@pytest.mark.parametrize("shape", [(3, 5), (5, 3)])
def test_orthogonal_matrices(shape):
    values = initializers.Orthogonal(gain=2)(shape)
    np.testing.assert_allclose(np.linalg.svdvals(values), [2, 2, 2], rtol=1e-6)


def test_only_an_integer_seed_repeats():
    for seed in (None, seeds.SeedGenerator(1)):
        initializer = initializers.HeNormal(seed)
        assert not np.array_equal(initializer((3,)), initializer((3,)))
    seeds.set_random_seed(4)
    first = initializers.HeNormal()((3,))
    seeds.set_random_seed(4)
    np.testing.assert_array_equal(initializers.HeNormal()((3,)), first)


def test_names_and_functions(keras):
    for name in set(dir(keras.initializers)) - {"get", "serialize", "deserialize", "Initializer"}:
        if not name.startswith("_"):
            expected = getattr(keras.initializers, name).__name__
            assert getattr(initializers, name).__name__ == expected
            assert type(initializers.get(name)).__name__ == expected
    assert isinstance(initializers.get("uniform"), initializers.RandomUniform)
    from_jax = initializers.get(initializers.get(jax.nn.initializers.constant(3)))
    assert from_jax((2,), dtype="float32").tolist() == [3, 3]


def test_constant_takes_an_array_and_keeps_it_in_its_config():
    config = initializers.serialize(initializers.Constant(np.array([1.0, 2.0])))
    assert initializers.deserialize(config)((2, 2), "bfloat16").tolist() == [[1, 2], [1, 2]]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: initializers.get("he_norml"), "Did you mean 'HeNormal'"),
        (lambda: initializers.VarianceScaling(0), "scale must be"),
        (lambda: initializers.VarianceScaling(mode="in"), "mode 'in'"),
        (lambda: initializers.HeNormal(input_axes=[0]), "both or neither"),
        (lambda: initializers.Constant([1, 2])((3,)), r"shape \(2,\)"),
        (lambda: initializers.Identity()((3,)), r"shape=\(3,\)"),
        (lambda: initializers.Orthogonal()((3,)), r"shape=\(3,\)"),
    ],
)
def test_bad_arguments_are_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()
