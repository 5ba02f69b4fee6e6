import hashlib
import io
import tarfile
import zipfile
from pathlib import Path

import pytest

from kerax.utils import get_file

BODY = bytes(range(256)) * 1000


def tar_of(*entries):
    """Entries are (name, bytes), or (name, link type, target)."""
    stream = io.BytesIO()
    with tarfile.open(fileobj=stream, mode="w:gz") as archive:
        for name, *rest in entries:
            info = tarfile.TarInfo(name)
            if len(rest) == 2:
                info.type, info.linkname = rest
                archive.addfile(info)
            else:
                info.size = len(rest[0])
                archive.addfile(info, io.BytesIO(rest[0]))
    return stream.getvalue()


def zip_of(*entries):
    stream = io.BytesIO()
    with zipfile.ZipFile(stream, "w") as archive:
        for name, content in entries:
            archive.writestr(name, content)
    return stream.getvalue()


@pytest.mark.parametrize("algorithm", ["md5", "sha256"])
def test_downloads_once_and_replaces_a_damaged_copy(server, cache, algorithm):
    server.files["a.bin"] = BODY
    options = {
        "origin": server.url + "a.bin",
        "file_hash": hashlib.new(algorithm, BODY).hexdigest(),
    }
    assert get_file(**options) == get_file(**options) == str(cache / "a.bin")
    assert len(server.requests) == 1
    (cache / "a.bin").write_bytes(BODY[:10])
    assert Path(get_file(**options)).read_bytes() == BODY


@pytest.mark.parametrize(
    ("name", "file_hash", "message"),
    [("cut", None, "broke off"), ("whole", "0" * 64, "file_hash is 0000"), ("absent", None, "404")],
)
def test_a_failed_download_leaves_the_cache_as_it_was(server, cache, name, file_hash, message):
    server.files |= {"cut": BODY, "whole": BODY}
    server.cut_off.add("cut")
    cache.mkdir(parents=True)
    (cache / "old").write_bytes(b"old")
    for fname in ("new", "old"):
        with pytest.raises((OSError, ValueError), match=message):
            get_file(fname, server.url + name, file_hash=file_hash, force_download=True)
    assert {file.name: file.read_bytes() for file in cache.iterdir()} == {"old": b"old"}


@pytest.mark.parametrize("fname", [None, "pets", "pets.tar.gz"])
@pytest.mark.parametrize("pack", [tar_of, zip_of])
def test_archives_land_where_keras_puts_them(keras, server, tmp_path, fname, pack):
    server.files["pets.tgz"] = pack(("pets/cat/1.txt", b"purr"))

    def outcome(fetch, root):
        root.mkdir()
        path = fetch(fname, server.url + "pets.tgz", extract=True, cache_dir=str(root))
        return Path(path).relative_to(root), sorted(f.relative_to(root) for f in root.rglob("*"))

    assert outcome(get_file, tmp_path / "a") == outcome(keras.utils.get_file, tmp_path / "b")


def test_unpacking_again_restores_files_and_keeps_added_ones(server):
    server.files["a"] = tar_of(("d/one", b"1"))
    folder = Path(get_file("a", server.url + "a", untar=True))
    (folder / "d/one").rename(folder / "d/mine")
    get_file("a", server.url + "a", untar=True)
    assert sorted(file.name for file in (folder / "d").iterdir()) == ["mine", "one"]


@pytest.mark.parametrize("case", range(8))
def test_bad_archives_unpack_nothing(server, cache, tmp_path, case):
    outside, good = tmp_path / "outside", ("good", b"1")
    outside.mkdir()
    (outside / "kept").write_bytes(b"kept")
    server.files["a"] = [
        tar_of(good, ("../../escaped", b"1")),
        tar_of(good, (str(outside / "escaped"), b"1")),
        tar_of(good, ("link", tarfile.SYMTYPE, str(outside)), ("link/escaped", b"1")),
        tar_of(good, ("link", tarfile.SYMTYPE, "../.."), ("link/escaped", b"1")),
        tar_of(good, ("link", tarfile.LNKTYPE, str(outside / "kept")), ("link", b"1")),
        zip_of(good, ("../../escaped", b"1")),
        tar_of(good, ("long", BODY))[:-200],
        b"<html>Not found</html>",
    ][case]
    with pytest.raises(ValueError, match="a_archive' was not unpacked"):
        get_file("a", server.url + "a", extract=True)
    assert [file.name for file in cache.iterdir()] == ["a_archive"]
    assert not list(tmp_path.rglob("escaped"))
    assert (outside / "kept").read_bytes() == b"kept"


def test_a_link_in_the_folder_is_not_followed(server, cache, tmp_path):
    (cache / "a").mkdir(parents=True)
    (cache / "a/d").symlink_to(tmp_path)
    server.files["a"] = tar_of(("d/file", b"1"))
    get_file("a", server.url + "a", extract=True)
    assert (cache / "a/d/file").exists()
    assert not (tmp_path / "file").exists()


def test_names_and_origins_are_checked(server):
    with pytest.raises(ValueError, match="cache_subdir"):
        get_file("../a", server.url + "a")
    with pytest.raises(ValueError, match="origin must be a URL"):
        get_file("a")
    assert not server.requests
