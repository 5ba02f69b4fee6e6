"""What layers have given to `add_loss`."""

import dataclasses
import weakref
from collections.abc import MutableMapping
from typing import NoReturn

from kerax.core.scope import current_scope
from kerax.support.types import Tensor

_eager_losses: MutableMapping[object, list[Tensor]] = weakref.WeakKeyDictionary()


def added_losses() -> MutableMapping[object, list[Tensor]]:
    """What each layer gave `add_loss` in its last call. A trace keeps its own."""
    scope = current_scope()
    return scope.added_losses if scope else _eager_losses


@dataclasses.dataclass
class LostLoss:
    """Stands, in a loaded layer, for a function that `add_loss` was given before saving."""

    layer_name: str

    def __call__(self) -> NoReturn:
        raise ValueError(
            f"'{self.layer_name}' was saved with a function given to add_loss, which a file cannot "
            "hold. Give it to that layer's add_loss again, or `lambda: 0.0` to go on without it."
        )
