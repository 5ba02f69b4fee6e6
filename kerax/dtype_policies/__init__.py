"""The dtypes that layers compute in and store their weights in."""

from collections.abc import Mapping

from kerax.support import dtypes
from kerax.support.dtypes import DTypePolicy, PolicyLike
from kerax.support.types import Config

__all__ = ["DTypePolicy", "FloatDTypePolicy", "deserialize", "get", "serialize"]

FloatDTypePolicy = DTypePolicy


def get(identifier: PolicyLike) -> DTypePolicy:
    """The policy that `identifier` names or describes. None gives the global one."""
    return dtypes.as_policy(identifier)


def serialize(dtype_policy: DTypePolicy) -> Config:
    """`dtype_policy` as plain data."""
    entry = {"module": "keras", "class_name": "DTypePolicy", "registered_name": None}
    return entry | {"config": {"name": get(dtype_policy).name}}


def deserialize(config: Config, custom_objects: Mapping[str, object] | None = None) -> DTypePolicy:
    """The policy that `serialize` described in `config`, of a class in `custom_objects` or ours."""
    own = (custom_objects or {}).get(config["class_name"]) if isinstance(config, dict) else None
    return own(**config["config"]) if callable(own) else get(config)
