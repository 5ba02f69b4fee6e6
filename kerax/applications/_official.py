"""The files that Keras publishes, and the cache that both libraries keep them in."""

from pathlib import Path
from typing import NamedTuple

from kerax.utils.downloads import cache_folder, get_file

HOST = "https://storage.googleapis.com/"


class OfficialFile(NamedTuple):
    # Below the host.
    path: str
    # MD5 or SHA-256. Keras publishes none for MobileNet and MobileNetV2.
    digest: str | None
    # Its name in the cache, where that is not its name on the host.
    name: str | None = None

    def fetched(self) -> Path:
        cached = cache_folder(cache_subdir="models") / (self.name or self.path.rpartition("/")[2])
        try:
            return Path(
                get_file(self.name, HOST + self.path, file_hash=self.digest, cache_subdir="models")
            )
        except OSError as error:
            if not cached.is_file() or not self.digest:
                raise
            raise OSError(
                f"'{cached}' is damaged or is another file: its hash is not {self.digest}. {error}"
            ) from error


class Release(NamedTuple):
    """A model's two files: with its classifier, and without."""

    stem: str
    digests: tuple[str | None, str | None] = (None, None)
    headless_suffix: str = "_notop"
    cached_stem: str | None = None

    def file(self, include_top: bool) -> OfficialFile:
        suffix = "" if include_top else self.headless_suffix
        name = self.cached_stem and f"{self.cached_stem}{suffix.replace('-', '_')}.h5"
        return OfficialFile(f"{self.stem}{suffix}.h5", self.digests[not include_top], name)


def stem_in(folder: str, name: str) -> str:
    return f"tensorflow/keras-applications/{folder}/{name}"


def classic(folder: str, name: str, with_top: str, without_top: str) -> Release:
    """A release that is named as the oldest ones are."""
    stem = stem_in(folder, f"{name}_weights_tf_dim_ordering_tf_kernels")
    return Release(stem, (with_top, without_top))
