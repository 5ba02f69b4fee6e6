"""Operations of several steps, beyond their one comparison with Keras."""

import collections
import itertools

import jax
import numpy as np
import pytest

import kerax
from kerax import layers, ops
from tests.layers.parity import assert_close, normal

LOGITS, LENGTHS = normal(3, 4, 3), np.array([4, 3, 0])


def likeliest_texts(logits, blank, merges):
    """Every alignment, summed by its text."""
    chances, totals = np.exp(logits) / np.exp(logits).sum(-1, keepdims=True), collections.Counter()
    for path in itertools.product(range(3), repeat=len(logits)):
        labels = [label for label, _ in itertools.groupby(path)] if merges else path
        text = tuple(label for label in labels if label != blank)
        totals[text] += chances[range(len(path)), path].prod() if path else 1
    return totals.most_common(5)


@pytest.mark.parametrize(("blank", "merges"), [(0, True), (2, False)])
def test_a_wide_beam_finds_the_likeliest_texts(blank, merges):
    labels, scores = map(
        np.asarray, ops.ctc_decode(LOGITS, LENGTHS, "beam_search", 32, 5, merges, blank)
    )
    for row, length in enumerate(LENGTHS):
        want = likeliest_texts(LOGITS[row, :length], blank, merges)
        want += [((), 0)] * (5 - len(want))
        assert [tuple(x[x >= 0]) for x in labels[:, row]] == [text for text, _ in want]
        np.testing.assert_allclose(np.exp(scores[row]), [chance for _, chance in want], 1e-5)


@pytest.mark.slow
def test_beam_search_is_that_of_keras_and_a_narrow_beam_repeats_no_text(keras):
    def decoded(ops):
        return ops.ctc_decode(LOGITS[:2], LENGTHS[:2], "beam_search", 32, 3)

    assert_close(*jax.jit(lambda: (decoded(ops), decoded(keras.ops)))())
    labels, _ = ops.ctc_decode(normal(8, 30, 3), np.full(8, 30), "beam_search", 4, 4)
    assert all(len(np.unique(texts, axis=0)) == 4 for texts in np.swapaxes(labels, 0, 1))


@pytest.mark.parametrize("window", ["hann", None])
def test_istft_undoes_stft(window):
    def there_and_back(x):
        return ops.istft(ops.stft(x, 12, 4, 16, window), 12, 4, 16, 50, window)

    assert_close(jax.jit(there_and_back)(normal(2, 50)), normal(2, 50))


def test_derivatives_are_those_of_keras(keras):
    def run(ops, x, y):
        slopes = ops.grad(lambda x, y, by: by * ops.tanh(x) * y["y"], (1, 0))(x, {"y": y}, by=2)
        return slopes, ops.jvp(lambda x: (ops.sin(x), x), [x], [y], has_aux=True)

    x, y = normal(3), normal(3, seed=1)
    assert_close(*jax.jit(lambda: (run(ops, x, y), run(keras.ops, x, y)))())


def test_derivatives_take_variables_and_keep_what_is_assigned():
    weight, calls = kerax.Variable(3.0), kerax.Variable(0)

    def square(x):
        calls.assign_add(1)
        return x * x

    assert ops.grad(square)(weight) == 6
    assert kerax.function(lambda: ops.jvp(square, [weight], [0.5]))() == (9, 3)
    assert calls.numpy() == 2


def test_rearrange_splits_axes_and_takes_unnamed_ones(keras):
    split = LOGITS, "b (h p) c -> b h (c p)"
    assert_close(ops.rearrange(*split, p=2), keras.ops.rearrange(*split, p=2), 0)
    x = normal(2, 1, 3, 4)
    want = np.moveaxis(x[:, 0], 0, -1).reshape(12, 1, 2)
    np.testing.assert_array_equal(ops.rearrange(x, "b 1 ... -> (...) () b"), want, strict=True)


def test_free_sizes_stay_free_and_models_are_saved(tmp_path):
    x = kerax.Input((None,))
    spectra = ops.stft(x, 256, 128, 256)
    assert spectra[0].shape == (None, None, 129)
    signal = ops.rearrange(ops.istft(spectra, 256, 128, 256), "b (t x) -> b t x", x=2)
    model = kerax.Model(x, ops.adaptive_max_pool(layers.Identity()(signal), 3))
    assert model.output_shape == (None, 3, 2)
    model.save(tmp_path / "model.keras")
    loaded = kerax.models.load_model(tmp_path / "model.keras")
    assert_close(*jax.jit(lambda x: (loaded(x), model(x)))(normal(1, 512)))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: ops.rearrange(LOGITS, "a b c -> a b"), "each name once"),
        (lambda: ops.rearrange(LOGITS, "a (b d) c -> a b c d"), "all but one"),
        (lambda: ops.rearrange(LOGITS, "a (b d) c -> a b c d", d=3), "make up 4"),
        (lambda: ops.rearrange(LOGITS, "a b c -> c b a", e=3), "no axis 'e'"),
        (lambda: ops.rearrange(LOGITS, "a b c"), "Write it as"),
        (lambda: ops.fold(LOGITS, 3, 2), r"needs \(batch, channels \* 4, 4\)"),
        (lambda: ops.unfold(LOGITS[None], 5), "kernel_size"),
        (lambda: ops.ctc_decode(LOGITS, LENGTHS, top_paths=2), "top_paths=2"),
        (lambda: ops.ctc_decode(LOGITS, LENGTHS, mask_index=3), "mask_index"),
        (lambda: ops.ctc_decode(LOGITS, [4]), "1 sequence_lengths"),
        (lambda: ops.grad(ops.sin, 1)(1.0), "argnums=1"),
    ],
)
def test_bad_arguments_are_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()
