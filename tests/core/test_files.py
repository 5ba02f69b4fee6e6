import os
import sys

import pytest

from kerax.support.files import as_path, as_place, atomic_write


def test_a_failed_write_leaves_the_old_file_and_nothing_else(tmp_path):
    path = tmp_path / "file"
    path.write_text("old")
    with pytest.raises(KeyboardInterrupt), atomic_write(path) as draft:
        draft.write_text("half")
        raise KeyboardInterrupt
    assert path.read_text() == "old"
    assert os.listdir(tmp_path) == ["file"]


def test_links_and_modes_are_kept_and_folders_made(tmp_path):
    real, link = tmp_path / "new" / "real", tmp_path / "link"
    with atomic_write(real) as draft:
        draft.write_text("old")
    real.chmod(0o640)
    link.symlink_to(real)
    with atomic_write(link) as draft:
        draft.write_text("new")
    assert link.is_symlink()
    assert (real.read_text(), real.stat().st_mode & 0o777) == ("new", 0o640)


def test_what_is_no_file_is_refused(tmp_path):
    with pytest.raises(IsADirectoryError, match="is a folder"), atomic_write(tmp_path):
        pass
    with pytest.raises(TypeError, match="filepath must be a path"):
        as_path("filepath", 3)
    with pytest.raises(ValueError, match="is a URL"):
        as_path("filepath", "gs://bucket/model.keras")


def test_a_file_url_is_its_path_and_others_are_served_or_refused(tmp_path, monkeypatch):
    path = tmp_path / "a b#%20[1]"
    assert as_place("filepath", path.as_uri()) == path
    for url in ("nonsense://host/model.keras", "file://host/model.keras"):
        with pytest.raises(ValueError, match=f"filepath='{url}' is a kind of URL"):
            as_place("filepath", url)
    monkeypatch.setitem(sys.modules, "adlfs", None)
    with pytest.raises(ImportError, match="pip install adlfs"):
        as_place("filepath", "az://bucket/model.keras")
