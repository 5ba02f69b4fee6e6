"""The methods that write a model to disk and read it back."""

from __future__ import annotations

from typing import Any

from kerax.models import train_state
from kerax.models.configs import _Described
from kerax.saving import api, export
from kerax.support.files import PathLike


class _Saveable(_Described):
    def save(
        self,
        filepath: PathLike,
        overwrite: bool = True,
        zipped: bool | None = None,
        *,
        include_optimizer: bool = True,
        save_format: str | None = None,
    ) -> None:
        """Writes the structure, weights, vocabularies and training state, for `load_model`."""
        options: dict[str, Any] = {
            "include_optimizer": include_optimizer,
            "save_format": save_format,
        }
        api.save_model(self, filepath, overwrite, zipped, **options)

    def save_weights(
        self, filepath: PathLike, overwrite: bool = True, *, save_format: str | None = None
    ) -> None:
        """Writes the weights, vocabularies and training state, without the structure."""
        api.save_weights(self, filepath, overwrite, save_format=save_format)

    def load_weights(
        self, filepath: PathLike, skip_mismatch: bool = False, *, by_name: bool = False
    ) -> None:
        """Reads the weights from any file that kerax or Keras saved: all of them, or none."""
        api.load_weights(self, filepath, skip_mismatch, by_name=by_name)

    def export(
        self,
        filepath: PathLike,
        format: str = "jax",
        verbose: bool | None = None,
        input_signature: Any = None,
        platforms: tuple[str, ...] = ("cpu", "cuda", "tpu"),
    ) -> None:
        """Writes the forward pass and weights as one file that `jax.export.deserialize` reads."""
        export.export(self, filepath, format, verbose, input_signature, platforms)

    def _trainable_tree(self) -> Any:
        return train_state.parameters_of(self)

    def __getstate__(self) -> dict[str, Any]:
        # Copied from the inputs on, no node has far to recurse, however deep the model is.
        nodes = self._graph.nodes if self._graph else None
        return {"_nodes_first": nodes, **super().__getstate__(), "_fit": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        del self._nodes_first
