import numpy as np
import pytest

import kerax
from tests.models.samples import classifier, rows


@pytest.mark.parametrize("half", ["bfloat16", "float16"])
def test_layers_compute_in_16_bits_and_the_rest_stays_in_32(half):
    kerax.mixed_precision.set_global_policy(f"mixed_{half}")
    try:
        model = classifier(noisy=True, optimizer=kerax.optimizers.Adam(0.05))
    finally:
        kerax.mixed_precision.set_global_policy("float32")
    x, y = rows(256)
    history = model.fit(x, y, epochs=6, verbose=0).history
    assert history["loss"][-1] < 0.6 * history["loss"][0]
    assert model.layers[0](x).dtype == half
    assert isinstance(model.optimizer, kerax.optimizers.LossScaleOptimizer) == (half == "float16")
    assert model.compute_loss(x, y, model(x)).dtype == np.float32
    variables = model.weights + model.optimizer.variables + model.metrics[0].variables
    assert {v.dtype for v in variables if "float" in v.dtype} == {"float32"}
