"""What a file may declare, and the errors for one that is damaged or goes too far."""

import contextlib
import errno
import json
import math
from collections.abc import Iterator
from typing import Any

from kerax.core import variable
from kerax.support.context import setting

FORMAT = 2
MAX_DEPTH = 100
MAX_OBJECTS = 200_000
MAX_CONFIG_BYTES = 2**28
MAX_EXPANSION = 100
# Sizes up to here are always allowed, however small the file.
FREE_BYTES = 2**26
_MAX_SHAPE = 2**31
_MAX_METRIC_ARGUMENTS = {"num_thresholds": 2**20, "num_classes": 2**14, "num_labels": 2**16}


class FileError(ValueError):
    """The file itself is at fault, whichever model it is meant for."""


def require(holds: object, problem: str) -> None:
    if not holds:
        raise FileError(f"It is refused: {problem}. See the limits in docs/formats.md.")


def require_expansion(declared: int, stored: int) -> None:
    allowed = max(FREE_BYTES, MAX_EXPANSION * stored)
    require(declared <= allowed, f"its {stored} bytes declare {declared}, which is too large")


def require_known_format(version: object) -> None:
    if not isinstance(version, int) or version > FORMAT:
        raise FileError(
            f"It has format version {version!r}, but kerax reads up to {FORMAT}. Upgrade kerax."
        )


@contextlib.contextmanager
def as_damage() -> Iterator[None]:
    """Whatever a parser raises on bad bytes becomes one error. A full disk stays what it is."""
    try:
        yield
    except Exception as error:
        is_local = getattr(error, "errno", None) in (errno.ENOSPC, errno.EFBIG, errno.EACCES)
        if is_local or isinstance(error, FileError):
            raise
        raise FileError(
            f"It is damaged or truncated ({error}). Copy or download it again, or use an earlier "
            "save."
        ) from error


def parse_json(text: str | bytes) -> Any:
    require(len(text) <= MAX_CONFIG_BYTES, f"its config of {len(text)} bytes is too large")
    too_deep = f"its config is nested more than {MAX_DEPTH} deep"
    try:
        parsed = json.loads(text)
    except RecursionError:
        require(False, too_deep)
    pending, entries = [(parsed, 1)], 0
    while pending:
        node, depth = pending.pop()
        require(depth <= MAX_DEPTH, too_deep)
        if isinstance(node, dict):
            entries += "class_name" in node
            _check_sizes(node)
        children = (
            node.values() if isinstance(node, dict) else node if isinstance(node, list) else ()
        )
        pending += [(child, depth + 1) for child in children if isinstance(child, dict | list)]
    require(entries <= MAX_OBJECTS, f"its config describes {entries} objects")
    return parsed


def _check_sizes(node: dict[str, Any]) -> None:
    for key, value in node.items():
        if key.endswith("shape") and isinstance(value, list):
            size = math.prod(abs(n) for n in value[:MAX_DEPTH] if isinstance(n, int | float) and n)
            require(size <= _MAX_SHAPE, f"{key}={value[:8]} is too large")
    if isinstance(node.get("config"), dict) and "trainable" not in node["config"]:
        is_standard = str(node.get("module", "keras")).startswith("keras")
        for key, most in _MAX_METRIC_ARGUMENTS.items():
            value = node["config"].get(key)
            is_over = is_standard and isinstance(value, int | float) and value > most
            require(not is_over, f"{key}={value} is too large")


@contextlib.contextmanager
def weights_within(stored_values: int) -> Iterator[None]:
    """Stops a config from creating far more weights than its file holds values for."""
    allowed, asked = 4 * stored_values + FREE_BYTES // 4, 0

    def count(shape: tuple[int, ...]) -> None:
        nonlocal asked
        asked += math.prod(size or 0 for size in shape)
        require(asked <= allowed, problem(shape))

    def problem(shape: tuple[int, ...]) -> str:
        return f"a weight of shape {shape} is too large for the {stored_values} values it holds"

    with setting(variable.size_check, count):
        yield
        # An error inside a model's build may have been set aside, to try another way.
        require(asked <= allowed, f"its {asked} weights are too large for the values it holds")
