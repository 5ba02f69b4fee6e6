"""A subclass of an optimizer may use any name that begins with an underscore, except `_kerax`."""

import copy

import numpy as np
import optax
import pytest

import kerax
from kerax import layers, optimizers
from kerax.core.function import function
from kerax.core.variable import Variable

ONES = np.ones(2, "float32")
NAMES = """
    adopt all_slots beta build compiled_update count decays extras get_rate gets_scaled
    is_compiled layouts loss_scale moments momentums owners rate rule rule_slots scale schedule
    set_rate settings_changed slot slot_shape slots track tree tx update weights wraps
""".split()  # noqa: SIM905
OWN = {f"_{name}": f"my {name}" for name in NAMES}


class Descent(optimizers.Optimizer):
    def __init__(self):
        super().__init__(0.5)

    def build(self, variables):
        super().build(variables)
        self.sums = self.add_optimizer_variables(variables, "sum")

    def update_step(self, gradient, variable, learning_rate):
        total = self.sums[self._get_variable_index(variable)]
        total.assign_add(gradient)
        variable.assign_sub(learning_rate * total)


CLASSES = [Descent] + [
    cls
    for cls in map(vars(optimizers).get, optimizers.__all__)
    if isinstance(cls, type) and optimizers.Optimizer in cls.__mro__[1:]
]


def make(cls):
    if issubclass(cls, optimizers.MultiOptimizer):
        return cls(optimizers.OptimizerMap("adam"))
    return cls("adam") if issubclass(cls, optimizers.LossScaleOptimizer) else cls()


def with_own_names(base):
    def __init__(self, *args):
        for name, value in OWN.items():
            setattr(self, name, value)
        self.level = 0
        self.level = 1
        base.__init__(self, *args)

    return type("Mine", (base,), {"__init__": __init__})


def after_two_steps(optimizer):
    weight = Variable(ONES)
    for _ in range(2):
        optimizer.apply([ONES], [weight])
    return [weight.numpy(), *optimizer.get_weights()]


def underscored(thing):
    return {name for name in dir(thing) if name[0] == "_" and not name.endswith("__")}


@pytest.mark.parametrize("cls", CLASSES, ids=lambda cls: cls.__name__)
def test_a_subclass_keeps_its_names_and_the_numbers_of_its_base(cls):
    plain, mine = make(cls), make(with_own_names(cls))
    np.testing.assert_equal(after_two_steps(mine), after_two_steps(plain))
    assert {name: getattr(mine, name) for name in OWN} == OWN
    # The second is Keras's, for subclasses to call.
    assert underscored(plain) == {"_kerax", "_get_variable_index"}


def test_a_wrapped_transformation_has_no_other_names_either():
    optimizer = optimizers.get(optax.adam(0.1))
    after_two_steps(optimizer)
    assert underscored(optimizer) == {"_kerax", "_get_variable_index"}


def test_such_a_subclass_fits_and_comes_back_from_a_file(tmp_path):
    cls, x = with_own_names(Descent), np.ones((4, 2), "float32")
    model = kerax.Sequential([kerax.Input((2,)), layers.Dense(1)])
    model.compile(cls(), "mse")
    model.fit(x, x[:, :1], verbose=0)
    model.save(tmp_path / "model.keras")
    loaded = kerax.saving.load_model(tmp_path / "model.keras", custom_objects={"Mine": cls})
    assert int(loaded.optimizer.iterations) == 1
    np.testing.assert_equal(loaded.optimizer.get_weights(), model.optimizer.get_weights())


def test_steps_follow_an_optimizers_own_private_value():
    class Scaled(optimizers.Optimizer):
        def update_step(self, gradient, variable, learning_rate):
            variable.assign_sub(self._slots * gradient)

    optimizer, weight = Scaled(1.0), Variable(ONES)
    for optimizer._slots in 1.0, 2.0:
        optimizer.apply([ONES], [weight])
    assert weight.numpy().tolist() == [-2, -2]


@pytest.mark.parametrize("name", ["_slots", "_programs", "nodes", "node", "history"])
def test_steps_follow_a_layer_under_a_name_that_kerax_uses_elsewhere(name):
    class Holder(kerax.Layer):
        def call(self, x):
            return vars(self)[name](x)

    holder, inner = Holder(), layers.Rescaling(1.0)
    setattr(holder, name, inner)
    step = function(lambda: holder(ONES))
    step()
    inner.scale = 3.0
    assert step().tolist() == [3, 3]


def test_steps_follow_values_that_are_put_on_a_built_in_layer():
    layer = layers.Identity()
    layer._slots = layer.nodes = layer.node = layer.history = 1.0
    step = function(lambda: layer(ONES) * layer._slots * layer.nodes * layer.node * layer.history)
    for power, name in enumerate(["_slots", "nodes", "node", "history"]):
        assert step().tolist() == [2**power] * 2
        setattr(layer, name, 2.0)
    assert step().tolist() == [16, 16]


def test_a_shallow_copy_has_settings_of_its_own():
    optimizer, weight = optimizers.SGD(1.0), Variable(ONES)
    optimizer.apply([ONES], [weight])
    twin = copy.copy(optimizer)
    twin.clipvalue = 0.5
    twin.apply([ONES], [weight])
    optimizer.apply([ONES], [weight])
    assert weight.numpy().tolist() == [-1.5, -1.5]
