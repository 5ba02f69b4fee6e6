from tests.callbacks.conftest import _compiled_once, dispatches, model  # noqa: F401
