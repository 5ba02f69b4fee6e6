"""The manual: each page's ```python blocks run in one namespace, and the reference renders."""

import re
import runpy
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
BLOCKS = {
    page.name: blocks
    for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
    if (blocks := re.findall(r"^```python\n(.*?)^```", page.read_text("utf-8"), re.M | re.S))
}


@pytest.mark.slow
@pytest.mark.parametrize("page", BLOCKS)
def test_code_blocks_run_without_a_warning(page, tmp_path, monkeypatch, recwarn):
    monkeypatch.chdir(tmp_path)
    namespace = {"__name__": "__main__"}
    for block in BLOCKS[page]:
        exec(compile(block, page, "exec"), namespace)
    assert not [str(each.message) for each in recwarn if each.filename == page]


def test_the_reference_shows_arguments_as_a_list_and_examples_as_code():
    def scale(x, factor):
        """Scales <x>.

        Args:
            x: An array,
                of any shape.
            factor: A number.

        >>> scale([1], 2) < 3
        [True]

        Nothing is copied.
        """

    entry = runpy.run_path(str(ROOT / "docs/reference.py"))["_entry"]("scale", scale)
    assert entry.split("\n\n")[1:] == [
        "Scales &lt;x&gt;.",
        "*Args:*",
        "- `x`: An array,\n    of any shape.\n- `factor`: A number.",
        "*Example:*",
        "    >>> scale([1], 2) < 3\n    [True]",
        "Nothing is copied.\n",
    ]
