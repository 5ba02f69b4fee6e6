import re

import pytest

from tests.test_examples import run_example  # noqa: F401

pytestmark = pytest.mark.slow


def test_haiku_digits(run_example):  # noqa: F811
    pytest.importorskip("haiku")
    output = run_example("haiku_digits.py", "--epochs=5")
    assert float(re.findall(r"accuracy +([\d.]+)", output)[-1]) > 0.9


def test_equinox_density_beats_the_best_gaussian(run_example):  # noqa: F811
    pytest.importorskip("equinox")
    output = run_example("equinox_density.py", "--epochs=15", "--couplings=3")
    # A Gaussian fitted to these moons has a loss of 1.9.
    assert float(re.findall(r"val_loss: ([\d.]+)", output)[-1]) < 1.7
    assert "val_bits_per_dimension" in output
