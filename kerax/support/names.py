"""Default names: `dense`, `dense_1`, and so on."""

import collections
import re

_counts: collections.Counter[str] = collections.Counter()


def snake_case(name: str) -> str:
    """`MaxPooling2D` gives `max_pooling2d`, and `PReLU` gives `p_re_lu`."""
    return re.sub(r"(?<=.)(?=[A-Z][a-z])|(?<=[a-z])(?=[A-Z])", "_", re.sub(r"\W", "", name)).lower()


def unique_name(prefix: str) -> str:
    count = _counts[prefix]
    _counts[prefix] += 1
    return f"{prefix}_{count}" if count else prefix


def reserve(name: str) -> None:
    """Keeps `unique_name` from giving out a name that came from a config."""
    numbered = re.fullmatch(r"(.+)_(\d{1,9})", name)
    prefix, number = (numbered[1], int(numbered[2])) if numbered else (name, 0)
    _counts[prefix] = max(_counts[prefix], number + 1)


def reset_names() -> None:
    _counts.clear()
