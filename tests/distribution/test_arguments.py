import jax
import numpy as np
import pytest

from kerax import distribution


def _mesh():
    return distribution.DeviceMesh((1, 1), ["data", "model"], distribution.list_devices()[:1])


def test_a_layout_map_finds_paths_and_refuses_doubt():
    layouts = distribution.LayoutMap(_mesh())
    layouts["dense.*kernel"] = (None, "model")
    layouts["head/"] = ("model",)
    assert layouts["block/dense_1/kernel"].axes == (None, "model")
    assert layouts["block/dense_1/bias"] is None
    with pytest.raises(ValueError, match="all match"):
        layouts["head/dense/kernel"]


def test_a_scope_ends():
    chosen = distribution.DataParallel(devices=jax.devices()[:1])
    with chosen.scope():
        assert distribution.distribution() is chosen
        array = distribution.distribute_tensor(np.ones((2, 3)), chosen.get_data_layout((2, 3)))
    assert distribution.distribution() is None
    assert array.sharding.spec[0] == "batch"


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: distribution.DeviceMesh((999,), ["batch"]), "shape"),
        (lambda: distribution.DataParallel(devices=["xpu:0"]), "xpu:0"),
        (lambda: distribution.DataParallel(devices=[]), "0 devices"),
        (lambda: distribution.TensorLayout(["modle"], _mesh()), "Did you mean 'model'"),
        (lambda: distribution.ModelParallel(layout_map={}), "LayoutMap"),
        (lambda: distribution.initialize("127.0.0.1:1,127.0.0.1:2", 3, 0), "num_processes=3"),
    ],
)
def test_bad_arguments_are_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()
