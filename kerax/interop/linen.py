"""Flax linen modules."""

import dataclasses
import functools
import inspect
from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeAlias

import flax
import jax
from flax import linen
from flax.core import FrozenDict, unfreeze
from flax.linen.module import InterceptorContext

from kerax.core import placement
from kerax.interop import ids
from kerax.interop.adapter import (
    Adapter,
    Args,
    Kwargs,
    Live,
    NextKey,
    Use,
    Values,
    call_spread,
    mode_of,
    not_given,
)
from kerax.support import errors
from kerax.support.types import T

_Variables: TypeAlias = FrozenDict[str, Any] | dict[str, Any]


class LinenAdapter(Adapter[linen.Module]):
    options = ("mutable", "rngs")

    def __init__(
        self, module: linen.Module, mutable: Iterable[str] | None = None, rngs: Iterable[str] = ()
    ) -> None:
        self.needs_inputs = module.scope is None
        self._given: Any
        self.module, self._given = (module, None) if self.needs_inputs else module.unbind()
        self._mutable = None if mutable is None else _names("mutable", mutable)
        # Any other stream falls back on "params", which a lifted scan or vmap does not split.
        self._streams = list(dict.fromkeys(["params", "dropout", *_names("rngs", rngs)]))

    def _run(
        self,
        variables: _Variables | None,
        key: jax.Array,
        use: Use[T],
        training: bool,
        mutable: Sequence[str] = (),
    ) -> tuple[T, _Variables]:
        """Initializes the module where there are no `variables`."""

        def method(bound: Any) -> T:
            def call(args: Args, kwargs: Kwargs, mode: bool) -> object:
                fields = {} if mode == training else _mode_fields(bound, mode)
                module = bound.clone(parent=bound.scope.rewound(), **fields) if fields else bound
                return call_spread(module.__call__, args, kwargs, mode_of(mode))

            live = Live(bound, training, call)
            with linen.intercept_methods(functools.partial(_intercept, live)):
                return use(live)

        module = self.module.clone(**_mode_fields(self.module, training))
        rngs = {name: jax.random.fold_in(key, i) for i, name in enumerate(self._streams)}
        if variables is None:
            return module.init_with_output(rngs, method=method)
        return module.apply(variables, rngs=rngs, method=method, mutable=mutable)

    def init(self, key: jax.Array, use: Use[object]) -> Values:
        variables = unfreeze(self._given or {})
        if self.needs_inputs:
            # A head that only training uses needs weights too, but training may move statistics.
            modes = [
                jax.jit(lambda key, mode=mode: self._run(None, key, use, mode)[1])
                for mode in (False, True)
            ]
            counts = [len(jax.tree.leaves(mode.eval_shape(key))) for mode in modes]
            variables = unfreeze(placement.initialized(modes[counts[1] > counts[0]], key))
        params = variables.pop("params", {})
        collections = {name: c for name, c in variables.items() if not _is_sown(c)}
        for name in self._mutable or ():
            errors.one_of("mutable collection", name, collections)
        return Values(params, collections)

    def apply(
        self, values: Values, next_key: NextKey, use: Use[T], training: bool
    ) -> tuple[T, Values]:
        mutable = list(values.collections) if self._mutable is None else self._mutable
        variables = {"params": values.params, **values.collections}
        run = functools.partial(self._run, variables, next_key(), use, training)
        try:
            # Some modules tell the mode by whether their statistics are mutable.
            outputs, changed = run(mutable if training else [])
        except flax.errors.ModifyScopeVariableError:
            if training:
                raise
            outputs, changed = run(mutable)
        return outputs, values._replace(collections={**values.collections, **unfreeze(changed)})


def _names(argument: str, value: object) -> list[str]:
    names = [value] if isinstance(value, str) else value
    if not isinstance(names, list | tuple | set) or not all(isinstance(n, str) for n in names):
        raise TypeError(f"{argument} must be a list of names, got {value!r}.")
    return sorted(names)


def _mode_fields(module: linen.Module, training: bool) -> dict[str, Any]:
    """The fields that hold the mode. One that an argument of the call overrides must be None."""
    fields = {field.name for field in dataclasses.fields(module)}
    taken = inspect.signature(module.__call__).parameters if callable(module) else {}
    return {
        name: None if name in taken and taken[name].default is None else value
        for name, value in mode_of(training).items()
        if name in fields
    }


def _is_sown(collection: object) -> bool:
    """`sow` appends to tuples, which would grow with every step."""
    nodes = jax.tree.leaves(collection, is_leaf=lambda node: type(node) is tuple)
    return all(type(node) is tuple for node in nodes)


def _intercept(
    live: Live, method: Callable[..., Any], args: Args, kwargs: Kwargs, context: InterceptorContext
) -> object:
    """Gives the mode to layers that were left without one, as in `nn.Sequential`."""
    module = context.module
    if context.method_name != "__call__":
        return method(*args, **kwargs)
    unset = {n: on for n, on in mode_of(live.training).items() if vars(module).get(n, 0) is None}
    if unset:
        kwargs = kwargs | not_given(module.__call__, args, kwargs, unset)
    outputs = method(*args, **kwargs)
    if isinstance(module, linen.Embed) and args:
        name = f"Embed '{'/'.join(module.path)}'"
        return ids.noted(outputs, args[0], name, module.num_embeddings)
    return outputs
