import os
import random
import signal
import threading

import numpy as np
import pytest

from tests.models.samples import assert_same_weights, classifier, rows


def press_ctrl_c(delay, has_stopped):
    """Presses again after a while, since Python drops an interrupt that lands in a finalizer."""
    while not has_stopped.wait(delay):
        os.kill(os.getpid(), signal.SIGINT)
        delay = 5


def test_ctrl_c_at_any_moment_leaves_the_weights_of_a_finished_step():
    x, y = rows(64)
    model, twin = classifier(noisy=True), classifier(noisy=True)
    for each in (model, twin):
        each.fit(x, y, 8, shuffle=False, verbose=0, validation_data=(x, y))
    delays = random.Random(0)
    for _ in range(20):
        before = int(model.optimizer.iterations)
        delay, has_stopped = delays.uniform(0, 0.02), threading.Event()
        user = threading.Thread(None, press_ctrl_c, args=(delay, has_stopped), daemon=True)
        with pytest.raises(KeyboardInterrupt):
            user.start()
            model.fit(x, y, 8, 10**6, shuffle=False, verbose=0, validation_data=(x, y))
        has_stopped.set()
        user.join()
        if steps := int(model.optimizer.iterations) - before:
            twin.fit(x, y, 8, shuffle=False, verbose=0, steps_per_epoch=steps)
        assert_same_weights(model, twin)


def test_a_failing_generator_keeps_the_steps_before_it():
    def batches():
        yield from [rows(8)] * 5
        raise OSError("the disk has gone")

    model = classifier()
    with pytest.raises(OSError, match="disk"):
        model.fit(batches(), verbose=0)
    assert int(model.optimizer.iterations) == 5


def test_nan_in_the_data_stops_before_its_step_changes_anything():
    x, y = rows(80)
    model, twin = classifier(), classifier()
    twin.fit(x, y, 8, shuffle=False, verbose=0, steps_per_epoch=6)
    x[50, 2] = np.nan
    with pytest.raises(ValueError, match="NaN"):
        model.fit(x, y, 8, shuffle=False, verbose=0)
    assert_same_weights(model, twin)
