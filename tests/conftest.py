import os
import signal
import sys
from pathlib import Path

import pytest
from hypothesis import settings

os.environ.update(
    KERAS_BACKEND="jax",
    MPLBACKEND="Agg",
    NO_GCE_CHECK="true",
    ORT_DISABLE_TELEMETRY="1",
    WANDB_MODE="offline",
    HF_DATASETS_OFFLINE="1",
    TF_CPP_MIN_LOG_LEVEL="3",
    # Tests spend their time compiling tiny programs, not running them.
    JAX_DISABLE_MOST_OPTIMIZATIONS="1",
    JAX_ENABLE_COMPILATION_CACHE="0",
    JAX_DEFAULT_MATMUL_PRECISION="highest",
)

# A shell starts a background job with Ctrl-C ignored, and some tests press it.
signal.signal(signal.SIGINT, signal.default_int_handler)

settings.register_profile("quick", derandomize=True, deadline=None, max_examples=15, database=None)
settings.load_profile("quick")


@pytest.fixture(autouse=True)
def _fresh_names_and_seeds():
    import jax

    from kerax.core import seeds
    from kerax.support import names

    explicit = jax.config.values["jax_explicit_x64_dtypes"]
    names.reset_names()
    seeds.set_random_seed(0)
    yield
    # Asking for 64 bits switches this on, and Keras, the oracle, would follow it.
    jax.config.update("jax_explicit_x64_dtypes", explicit)


@pytest.fixture(autouse=True)
def _no_figures_left_open():
    yield
    if pyplot := sys.modules.get("matplotlib.pyplot"):
        pyplot.close("all")


@pytest.fixture(scope="session")
def keras():
    """Real Keras, the oracle."""
    return pytest.importorskip("keras")


@pytest.fixture(scope="session")
def shared():
    """The folder of data and scripts that lies beside the checkout."""
    folder = Path(__file__).resolve().parents[2] / "shared"
    if not folder.is_dir():
        pytest.skip("there is no shared/ folder beside the checkout")
    return folder
