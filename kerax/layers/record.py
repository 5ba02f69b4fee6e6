"""What kerax keeps on a layer, and knows of its class, out of the way of a subclass's names."""

from __future__ import annotations

import copy
import dataclasses
import functools
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any, Protocol, Self, TypeVar

from kerax.core.variable import Variable
from kerax.layers.input_spec import InputSpec
from kerax.metrics import Mean
from kerax.support import tracking
from kerax.support.dtypes import DTypePolicy
from kerax.support.types import Nest, Shape, Tensor, TensorLike
from kerax.symbolic import Node
from kerax.symbolic.shapes import Placeholder

C = TypeVar("C", bound=type)


class LayerRecord(tracking.Record):
    def __init__(self, args: tuple[object, ...], kwargs: dict[str, object]) -> None:
        super().__init__(args, kwargs)
        self.added_weights: list[Variable] = []
        self.added_metrics: dict[str, Mean] = {}
        self.loss_functions: list[Callable[[], Tensor]] = []
        self.arrivals: tracking.Arrivals | None = None
        self.nodes: list[Node] = []
        # What the constructor leaves for the build.
        self.declared_input_shape: Shape | None = None
        self.initial_weights: Sequence[TensorLike] | None = None
        self.freeze_when_built = False
        self.build_shapes: dict[str, Any] = {}
        # The first inputs, kept by layers that need dtypes to build.
        self.inputs_seen: Nest[Placeholder] | None = None
        self.seen_output_shape: Nest[Shape] | None = None
        # The columns of each frame that `fit` was given, by its place, such as "x['table']".
        self.known_columns: dict[str, list[Hashable]] = {}
        self.before_each_step: list[Callable[[], None]] = []

    def copied(self) -> Self:
        """For a shallow copy of the layer, which shares its parts but not its lists of them."""
        twin = copy.copy(self)
        lists = {name: x for name, x in vars(twin).items() if isinstance(x, list | dict)}
        vars(twin).update({name: each.copy() for name, each in lists.items()})
        return twin

    def listed_layers(self) -> Sequence[LayerLike]:
        """The sublayers that come before those in attributes."""
        return ()

    def connections(self) -> Mapping[Node, Sequence[Node]]:
        return {}

    def held(self) -> Sequence[object]:
        return self.added_weights, self.added_metrics

    def used_in_steps(self) -> Sequence[object]:
        return *self.held(), self.loss_functions

    def refreshers(self) -> Sequence[Callable[[], None]]:
        return self.before_each_step


class LayerLike(Protocol):
    """A `Layer`, as the functions that it is made of see it."""

    name: str
    path: str
    built: bool
    autocast: bool
    trainable: bool
    input_spec: InputSpec | Sequence[InputSpec] | None

    @property
    def _kerax(self) -> LayerRecord: ...
    @property
    def activity_regularizer(self) -> Callable[[Tensor], Tensor | float] | None: ...
    @property
    def dtype_policy(self) -> DTypePolicy: ...
    @property
    def compute_dtype(self) -> str: ...
    @property
    def variable_dtype(self) -> str: ...
    @property
    def weights(self) -> list[Variable]: ...
    @property
    def build(self) -> Callable[..., None]: ...
    @property
    def call(self) -> Callable[..., Any]: ...
    @property
    def compute_mask(self) -> Callable[..., Nest[Tensor | None]]: ...
    def add_loss(self, loss: Tensor) -> None: ...
    def set_weights(self, weights: Sequence[TensorLike]) -> None: ...


@dataclasses.dataclass(frozen=True)
class Traits:
    record: type[LayerRecord] = LayerRecord
    # False for layers that take strings or 64-bit integers and convert their inputs themselves.
    converts_inputs: bool = True
    # Whether a model must keep the layer's inputs on the host for it.
    reads_host_data: bool = False
    # True for layers that run code of the user's.
    may_take_ids: bool = False
    # True for layers that only move values about, so that ids come out as ids.
    moves_values: bool = False

    def __call__(self, cls: C) -> C:
        """As a decorator, gives a class and its subclasses these traits."""
        _traits[cls] = self
        return cls


_traits: dict[type, Traits] = {}


def traits_of(layer: object) -> Traits:
    cls: type = type(layer)
    return _inherited(cls)


@functools.lru_cache(maxsize=1024)
def _inherited(cls: type) -> Traits:
    """What each of its bases has declared, beyond the defaults."""
    declared = (vars(_traits[base]) for base in reversed(cls.__mro__) if base in _traits)
    defaults = vars(Traits())
    return Traits(**{k: x for each in declared for k, x in each.items() if x != defaults[k]})
