import os

import pytest

from kerax.support.files import as_path, atomic_write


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
