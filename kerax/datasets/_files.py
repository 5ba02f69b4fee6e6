"""Where the datasets' files come from, and how to read them without running code."""

import codecs
import contextlib
import json
import pickle
import zipfile
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TypeVar

import numpy as np
from numpy.lib import format as npy

from kerax.support.files import PathLike
from kerax.utils.downloads import cache_folder, get_file

T = TypeVar("T")

ORIGIN = "https://storage.googleapis.com/tensorflow/tf-keras-datasets/"
HASHES = {
    "boston_housing.npz": "f553886a1f8d56431e820c5b82552d9d95cfcb96d1e678153f8839538947dff5",
    "california_housing.npz": "1a2e3a52e0398de6463aebe6f4a8da34fb21fbb6b934cf88c3425e766f2a1a6f",
    "cifar-10-python.tar.gz": "6d958be074577803d12ecdefd02955f39262c83c16fe9348329d7fe0b5c001ce",
    "cifar-100-python.tar.gz": "85cd44d02ba6437773c5bbd22e183051d648de2e7d6b014e1ef29b855ba677a7",
    "imdb.npz": "69664113be75683a8fe16e3ed0ab59fda8886cb3cd7ada244f7d9544e4676b9f",
    "imdb_word_index.json": "bfafd718b763782e994055a2d397834f",
    "mnist.npz": "731c5ac602752760c8e48fbffcf8c3b850d9dc2a2aedcf2cc48468fc17b673d1",
    "reuters.npz": "d6586e694ee56d7a4e65172e12b3e987c03096cb01eab99753921ef915959916",
    "reuters_word_index.json": "4d44cc38712099c9e383dc6e5f11a921",
    "train-labels-idx1-ubyte.gz": "a04f17134ac03560a47e3764e11b92fc97de4d1bfaf8ba1a3aa29af54cc90845",  # noqa: E501
    "train-images-idx3-ubyte.gz": "3aede38d61863908ad78613f6a32ed271626dd12800ba2636569512369268a84",  # noqa: E501
    "t10k-labels-idx1-ubyte.gz": "67da17c76eaffca5446c3361aaab5c3cd6d1c2608764d35dfb1850b086bf8dd5",
    "t10k-images-idx3-ubyte.gz": "346e55b948d973a97e58d2351dde16a484bd415d4595297633bb08f03db6a073",
}


def load(
    name: str,
    path: PathLike,
    read: Callable[[Path], T],
    subdir: str = "datasets",
    extract: bool = False,
) -> T:
    """Reads `path` in the cache. If that is missing or unreadable, the file `name` is fetched."""
    # A damaged file fails in as many ways as there are formats. The hash then says what to do.
    with contextlib.suppress(Exception):
        return read(cache_folder(None, subdir) / path)
    fetched = get_file(
        path, ORIGIN + name, file_hash=HASHES[name], cache_subdir=subdir, extract=extract
    )
    return read(Path(fetched))


def load_json(name: str, path: PathLike) -> dict[str, int]:
    return load(name, path, lambda file: json.loads(file.read_bytes()))


def load_arrays(name: str, path: PathLike, keys: Sequence[str]) -> list[np.ndarray]:
    def read(file: Path) -> list[np.ndarray]:
        with zipfile.ZipFile(file) as archive:
            return [_read_array(archive, f"{key}.npy") for key in keys]

    return load(name, path, read)


def _read_array(archive: zipfile.ZipFile, member: str) -> np.ndarray:
    with archive.open(member) as stream:
        is_first_version = npy.read_magic(stream) == (1, 0)
        read_header = npy.read_array_header_1_0 if is_first_version else npy.read_array_header_2_0
        if read_header(stream)[2].hasobject:
            return ArrayUnpickler(stream).load()
        stream.seek(0)
        return npy.read_array(stream)


class ArrayUnpickler(pickle.Unpickler):
    """Makes arrays and plain containers, and refuses to call anything else."""

    def find_class(self, module: str, name: str) -> object:
        if (module, name) == ("_codecs", "encode"):
            return codecs.encode
        if (module, name) == ("numpy", "ndarray"):
            return np.ndarray
        if (module, name) == ("numpy", "dtype"):
            # Python 2 wrote the flags as numbers, which NumPy now warns of.
            return lambda kind, align, copy: np.dtype(kind, bool(align), bool(copy))
        if module.replace("._core.", ".core.") == "numpy.core.multiarray":
            makers = [np.empty(0).__reduce__()[0], np.int8().__reduce__()[0]]
            if maker := dict(zip(("_reconstruct", "scalar"), makers, strict=True)).get(name):
                return maker
        raise pickle.UnpicklingError(f"A dataset may hold only arrays, not {module}.{name}.")
