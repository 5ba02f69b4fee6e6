"""Runs the ```python blocks of each page, top to bottom in one namespace."""

import re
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
