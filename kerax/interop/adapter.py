"""The interface through which a foreign module becomes a layer."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any, ClassVar, Generic, NamedTuple, TypeAlias, TypeVar

import jax

from kerax.core import tensors
from kerax.support import errors
from kerax.support.types import T

# Each argument that can carry the mode, with the value that means training.
MODE_ARGUMENTS = {
    "train": True,
    "training": True,
    "is_training": True,
    "enable_dropout": True,
    "deterministic": False,
    "use_running_average": False,
    "inference": False,
}

ModuleT = TypeVar("ModuleT")

NextKey: TypeAlias = Callable[[], jax.Array]
Args: TypeAlias = tuple[object, ...]
Kwargs: TypeAlias = dict[str, object]


class Values(NamedTuple):
    """A module's arrays: what is trained, its statistics by collection, and its own random keys."""

    params: Any
    collections: dict[str, Any]
    keys: Any = None


class Live:
    """A module that holds its values, for the length of a call or of an objective.

    It is called like a Keras layer, and its attributes are the module's, or else its model's.
    """

    def __init__(
        self, module: object, training: bool, call: Callable[[Args, Kwargs, bool], object]
    ) -> None:
        self.module, self.training, self._call = module, training, call
        self._owner: object = None

    def stand_for(self, model: object) -> None:
        """Makes the attributes that the module lacks those of `model`."""
        self._owner = model

    def __call__(self, *args: object, training: bool | None = None, **kwargs: object) -> Any:
        usual = self.training
        self.training = usual if training is None else bool(training)
        try:
            return self._call(args, kwargs, self.training)
        finally:
            self.training = usual

    def __getattr__(self, name: str) -> Any:
        if not hasattr(self.module, name) and hasattr(self._owner, name):
            return getattr(self._owner, name)
        found = getattr(self.module, name)
        if not inspect.isfunction(getattr(type(self.module), name, None)):
            return found
        return lambda *args, **kwargs: call_as_written(found, args, kwargs, mode_of(self.training))


def _rebuilt(training: bool, parts: Sequence[Any]) -> Live:
    def call(args: Args, kwargs: Kwargs, mode: bool) -> object:
        return call_as_written(parts[0].__call__, args, kwargs, mode_of(mode))

    return Live(parts[0], training, call)


# Tree functions, such as eqx.filter and nnx.state, reach the module's arrays.
jax.tree_util.register_pytree_node(Live, lambda live: ((live.module,), live.training), _rebuilt)

Use: TypeAlias = Callable[[Live], T]


class Adapter(Generic[ModuleT]):
    """A module as two pure functions. `use` is the code that runs it: a call, or an objective."""

    # False where the module is created with its weights.
    needs_inputs = True
    # The collection that a TrainState carries as batch_stats.
    statistics = "batch_stats"
    options: ClassVar[tuple[str, ...]] = ()

    def __init__(self, module: ModuleT) -> None:
        self.module = module

    def init(self, key: jax.Array, use: Use[object]) -> Values:
        raise NotImplementedError

    def apply(
        self, values: Values, next_key: NextKey, use: Use[T], training: bool
    ) -> tuple[T, Values]:
        """What `use` returns, and the new values. A leaf that did not change is the same object."""
        raise NotImplementedError

    def takes(self, names: set[str]) -> bool:
        """Whether the module's call has arguments of these names."""
        return callable(self.module) and names <= {
            *inspect.signature(self.module.__call__).parameters
        }

    def adopt(self) -> dict[int, jax.Array]:
        """The arrays put into the module since `export`, by their place among the values."""
        return {}

    def export(self, values: Values) -> ModuleT:
        """The module, holding `values` if it is of a kind that holds its weights."""
        return self.module


def is_key(leaf: object) -> bool:
    return hasattr(leaf, "dtype") and jax.dtypes.issubdtype(leaf.dtype, jax.dtypes.prng_key)


def mode_of(training: bool) -> dict[str, bool]:
    return {name: on == training for name, on in MODE_ARGUMENTS.items()}


def not_given(
    call: Callable[..., object], args: Args, kwargs: Kwargs, offers: Mapping[str, object]
) -> Kwargs:
    signature = inspect.signature(call)
    given = signature.bind_partial(*args, **kwargs).arguments
    return {n: x for n, x in offers.items() if n in signature.parameters and n not in given}


def call_as_written(
    call: Callable[..., T], args: Args, kwargs: Kwargs, offers: Mapping[str, object]
) -> T:
    """Calls `call`, adding each of `offers` that it takes and was not given."""
    return call(*args, **kwargs, **not_given(call, args, kwargs, offers))


def call_spread(
    call: Callable[..., T], args: Args, kwargs: Kwargs, offers: Mapping[str, object]
) -> T:
    """The same, with a lone tuple spread over arguments and a lone dict over keywords.

    A call that cannot take them so gets the tuple or dict whole.
    """
    signature = inspect.signature(call)
    inputs = args[0] if len(args) == 1 else None
    if not isinstance(inputs, dict) and type(inputs) not in (list, tuple):
        return call_as_written(call, args, kwargs, offers)
    kwargs = {n: x for n, x in offers.items() if n in signature.parameters} | kwargs
    whole = functools.partial(call, inputs, **kwargs)
    if isinstance(inputs, dict):
        spread = functools.partial(call, **kwargs | inputs)
        free = signature.parameters.keys() - kwargs.keys()
        unknown = sorted(inputs.keys() - free)
        if unknown and len(free) > 1 and free & inputs.keys() and not _fits(signature, spread):
            raise errors.unknown_name("input", unknown[0], free)
    else:
        spread = functools.partial(call, *inputs, **kwargs)  # type: ignore[misc]
    for attempt in (spread, whole):
        if _fits(signature, attempt):
            return attempt()
    raise TypeError(
        f"The module takes {signature}, which the inputs {tensors.describe(inputs)} do not fit. "
        "Pass a tuple with an array for each argument, or a dict by argument name."
    )


def _fits(signature: inspect.Signature, attempt: functools.partial[T]) -> bool:
    try:
        signature.bind(*attempt.args, **attempt.keywords)
    except TypeError:
        return False
    return True
