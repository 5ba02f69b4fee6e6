"""`Config`, for the settings of a script."""

import json
from collections.abc import Iterator, MutableMapping
from typing import Any

from kerax.support import errors


class Config(MutableMapping[str, Any]):
    """A dict of the `kwargs`, whose entries are also attributes, and which can be frozen."""

    _entries: dict[str, object]
    frozen: bool

    def __init__(self, /, **kwargs: object) -> None:
        vars(self).update(_entries=kwargs, frozen=False)

    def freeze(self) -> None:
        """Makes every change an error, until `unfreeze`."""
        vars(self)["frozen"] = True

    def unfreeze(self) -> None:
        """Allows changes again."""
        vars(self)["frozen"] = False

    def as_dict(self) -> dict[str, Any]:
        """A copy of the entries."""
        return dict(self._entries)

    def to_json(self) -> str:
        """The entries as JSON."""
        return json.dumps(self._entries)

    def _entries_to_change(self, key: str) -> dict[str, object]:
        if self.frozen:
            raise ValueError(f"{key!r} cannot change in a frozen Config. Call unfreeze() first.")
        return self._entries

    def __getitem__(self, key: str) -> Any:
        return self._entries[key]

    def __setitem__(self, key: str, value: object) -> None:
        self._entries_to_change(key)[key] = value

    def __delitem__(self, key: str) -> None:
        del self._entries_to_change(key)[key]

    def __getattr__(self, name: str) -> Any:
        # A copy is asked for attributes before it has any.
        if name not in (entries := vars(self).get("_entries", {})):
            raise AttributeError(*errors.unknown_name("setting", name, entries).args)
        return entries[name]

    def __setattr__(self, name: str, value: object) -> None:
        if name in vars(self) or hasattr(type(self), name):
            raise AttributeError(f"{name!r} belongs to Config itself. Set config[{name!r}].")
        self[name] = value

    def __iter__(self) -> Iterator[str]:
        return iter(self._entries)

    def __len__(self) -> int:
        return len(self._entries)

    def __copy__(self) -> "Config":
        twin = object.__new__(type(self))
        vars(twin).update(vars(self), _entries=self.as_dict())
        return twin

    def __repr__(self) -> str:
        return f"<Config {self._entries}>"
