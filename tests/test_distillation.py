import jax
import numpy as np
import pytest

import kerax
from kerax import layers
from kerax.core import tags
from kerax.distillation import DistillationLoss, Distiller, FeatureDistillation, LogitsDistillation

_rng = np.random.default_rng(0)
X, TAUGHT, OWN = _rng.normal(size=(3, 4, 3)).astype("float32")
Y = np.array([0, 1, 2, 1])


def net(library=kerax, *middle, **head):
    hidden, last = library.layers.Dense(3, name="hidden"), library.layers.Dense(3, **head)
    return library.Sequential([library.Input((3,)), *middle, hidden, last])


def distiller(library, teacher, student):
    module = library.distillation
    both = [module.LogitsDistillation(2.0), module.FeatureDistillation("mse", "hidden", "hidden")]
    model = module.Distiller(teacher, student, both, [1.0, 0.5], student_loss_weight=0.3)
    loss = library.losses.SparseCategoricalCrossentropy(from_logits=True)
    model.compile(library.optimizers.SGD(0.1), loss, ["accuracy"])
    return model


def test_losses_follow_keras(keras):
    def values(library, taught, own):
        module, crossentropy = library.distillation, library.losses.CategoricalCrossentropy
        single = [
            module.LogitsDistillation(),
            module.LogitsDistillation(4.0, "categorical_crossentropy"),
            module.LogitsDistillation(2.0, crossentropy(from_logits=True, label_smoothing=0.1)),
            module.LogitsDistillation(2.0, "mse"),
            module.FeatureDistillation("cosine_similarity"),
        ]
        several = module.FeatureDistillation(["mae", None, "mse"])
        return [
            *(each.compute_loss(taught, own) for each in single),
            several.compute_loss([taught, own, own], [own, taught, 2 * taught]),
        ]

    ours, theirs = jax.jit(lambda *x: (values(kerax, *x), values(keras, *x)))(TAUGHT, OWN)
    np.testing.assert_allclose(ours, theirs, rtol=1e-5)


@pytest.mark.slow
def test_training_follows_keras(keras):
    ours, theirs = (distiller(each, net(each), net(each)) for each in (kerax, keras))
    for role in ("teacher", "student"):
        getattr(theirs, role).set_weights(getattr(ours, role).get_weights())
    got, wanted = (m.fit(X, Y, epochs=3, shuffle=False, verbose=0).history for m in (ours, theirs))
    assert got.keys() == wanted.keys()
    for name in got:
        np.testing.assert_allclose(got[name], wanted[name], rtol=1e-5)
    for own, other in zip(ours.get_weights(), theirs.get_weights(), strict=True):
        np.testing.assert_allclose(own, other, atol=1e-6)


@pytest.mark.slow
def test_the_student_runs_once_and_all_comes_back_from_a_file(tmp_path):
    teacher, norm = net(), layers.BatchNormalization(momentum=0.5)
    model, before = distiller(kerax, teacher, net(kerax, norm)), teacher.get_weights()
    model.train_on_batch(X, Y)
    np.testing.assert_allclose(norm.moving_mean, X.mean(0) / 2, rtol=1e-5)
    np.testing.assert_equal(teacher.get_weights(), before)
    model.save(tmp_path / "model.keras")
    loaded = kerax.models.load_model(tmp_path / "model.keras")
    assert loaded.train_on_batch(X, Y) == model.train_on_batch(X, Y)
    np.testing.assert_equal(loaded.get_weights(), model.get_weights())


@pytest.mark.slow
def test_sample_weights_and_the_students_penalties_count():
    model = distiller(kerax, net(), net(kernel_regularizer="l2"))
    weighted = model.test_on_batch(X, Y, np.array([2.0, 2, 0, 0]), return_dict=True)
    half = model.test_on_batch(X[:2], Y[:2], return_dict=True)
    names = ["student_loss", "distillation_loss", "loss"]
    np.testing.assert_allclose(*([logs[n] for n in names] for logs in (weighted, half)), rtol=1e-5)
    penalty = 0.01 * np.sum(model.student.get_weights()[2] ** 2)
    blend = 0.3 * half["student_loss"] + 0.7 * half["distillation_loss"]
    np.testing.assert_allclose(half["loss"], blend + penalty, rtol=1e-5)


def test_a_softmax_is_not_softened_again():
    loss = LogitsDistillation().compute_loss
    both = jax.jit(lambda *x: (loss(*map(kerax.ops.softmax, x)), loss(*x)))(TAUGHT, OWN)
    np.testing.assert_allclose(*both, rtol=1e-6)


@pytest.mark.parametrize("shape", [(12, 1), (4, 3), (2, 2, 3)])
def test_each_unit_after_a_sigmoid_is_its_own_choice(shape):
    taught, own, weight = TAUGHT.reshape(shape), OWN.reshape(shape), np.arange(1.0, shape[0] + 1)
    mask = np.ones(shape[:-1], bool)

    def loss(taught, own):
        own = tags.tag(kerax.ops.sigmoid(own), mask=mask)
        return LogitsDistillation(2).compute_loss(
            kerax.ops.sigmoid(taught), own, sample_weight=weight
        )

    p, q = (1 / (1 + np.exp(-x / 2)) for x in (taught, own))
    divergence = p * np.log(p / q) + (1 - p) * np.log((1 - p) / (1 - q))
    expected = 4 * np.mean(divergence.T * weight)
    np.testing.assert_allclose(jax.jit(loss)(taught, own), expected, rtol=1e-4)


@pytest.mark.slow
def test_a_loss_of_ones_own_needs_no_labels():
    class Largest(DistillationLoss):
        def compute_loss(self, teacher_outputs, student_outputs):
            return abs(teacher_outputs - student_outputs).max()

    model = Distiller(net(), net(), Largest(), [2.0], student_loss_weight=0)
    model.compile()
    expected = 2 * abs(model.teacher(X) - model.student(X)).max()
    np.testing.assert_allclose(model.evaluate(X, verbose=0)[0], expected, rtol=1e-5)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda t: LogitsDistillation(0), "temperature must be finite and above 0"),
        (lambda t: LogitsDistillation(loss="binary_crossentropy"), "needs labels"),
        (lambda t: LogitsDistillation().compute_loss(X[:, :1], X[:, :1]), "have one unit"),
        (lambda t: FeatureDistillation().compute_loss(X, X[:, :1]), "of one shape"),
        (lambda t: Distiller(t, net(), FeatureDistillation("mse", "hiden")), "mean 'hidden'"),
        (lambda t: Distiller(t, net(), LogitsDistillation(), [1, 2]), "one number for each"),
        (lambda t: Distiller(t, net(), "kl_divergence"), "distillation_losses must be"),
        (lambda t: Distiller(t, t, LogitsDistillation()), "Pass a clone"),
    ],
)
def test_bad_arguments_are_refused_and_freeze_nothing(make, message):
    teacher = net()
    with pytest.raises(ValueError, match=message):
        make(teacher)
    assert teacher.trainable
