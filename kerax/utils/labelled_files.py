"""What the `*_dataset_from_directory` functions share: labels, the split and the batches."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from kerax.data import elements
from kerax.data.samples import dataset_of
from kerax.support import errors
from kerax.support.files import PathLike
from kerax.utils import folders
from kerax.utils.array_datasets import seed_or_draw
from kerax.utils.arrays import to_categorical


class LabelledFiles:
    """The files in a folder, and a target for each unless `targets` is None."""

    def __init__(
        self,
        directory: PathLike,
        suffixes: tuple[str, ...],
        labels: str | Iterable[object] | None,
        label_mode: str | None,
        class_names: Sequence[str] | None,
        follow_links: bool,
        verbose: bool,
    ) -> None:
        errors.one_of("label_mode", label_mode, ("int", "categorical", "binary", None))
        labels = None if label_mode is None else labels
        is_inferred = isinstance(labels, str) and errors.one_of("labels", labels, ("inferred",))
        if class_names is not None and not is_inferred:
            raise ValueError(f"class_names={class_names} needs labels='inferred' and a label_mode.")
        root = folders.existing_folder(directory)
        classes = (
            folders.class_folders(root, "class_names", class_names) if is_inferred else {"": ""}
        )
        self.paths, numbers = folders.files_by_class(root, classes.values(), suffixes, follow_links)
        if not self.paths:
            remedy = "Put each class in a subfolder, or pass labels=None." if is_inferred else ""
            raise folders.nothing_found(root, suffixes, remedy or "Check the path.")
        self.class_names: list[str] | None = None
        self.targets: np.ndarray | None = None
        if is_inferred:
            self.class_names = list(classes)
        elif labels is not None:
            numbers = elements.as_value(list(labels), "labels")
            if len(numbers) != len(self.paths):
                raise ValueError(
                    f"labels has {len(numbers)} entries, but '{root}' has {len(self.paths)} files. "
                    "Pass one for each file, sorted by folder and then by name."
                )
            self.class_names = list(map(str, np.unique(numbers)))
        if self.class_names:
            self.targets = _encode(numbers, label_mode, self.class_names)
        self.say: Callable[[str], Any] = print if verbose else lambda _: None
        of_classes = f" belonging to {len(self.class_names)} classes" if self.class_names else ""
        self.say(f"Found {len(self.paths)} files{of_classes}.")

    def datasets(
        self,
        read: Callable[[str], Any],
        batch_size: int | None,
        shuffle: bool,
        seed: int | None,
        validation_split: float | None,
        subset: str | None,
        format: str,
        pad: bool = False,
    ) -> Any:
        errors.one_of("subset", subset, (None, "training", "validation", "both"))
        share = errors.in_range("validation_split", validation_split or 0, 0, 1)
        if bool(share) != bool(subset) or (share and shuffle and seed is None):
            raise ValueError(
                f"A split needs validation_split, subset and, to shuffle, a seed that keeps the "
                f"subsets apart. Got {validation_split=}, {subset=} and {seed=}."
            )
        seed, count = seed_or_draw(seed), len(self.paths)
        order = np.random.RandomState(seed).permutation(count) if shuffle else np.arange(count)
        cut = count - int(share * count)

        def dataset(name: str | None, reshuffle: bool) -> Any:
            rows = order[cut:] if name == "validation" else order[:cut]
            if not len(rows):
                raise ValueError(
                    f"validation_split={share} of {count} files leaves none for {name}. Change it."
                )
            if name:
                self.say(f"Using {len(rows)} files for {name}.")

            def load(index: int) -> object:
                content = read(self.paths[rows[index]])
                return content if self.targets is None else (content, self.targets[rows[index]])

            paths = [self.paths[row] for row in rows]
            labels = None if self.targets is None else np.asarray(self.targets)[rows]
            options = batch_size, seed if reshuffle else None, format, pad
            made: Any = dataset_of(load, len(rows), *options, (np.array(paths, object), labels))
            made.class_names, made.file_paths = self.class_names, paths
            return made

        if subset == "both":
            return [dataset("training", shuffle), dataset("validation", False)]
        return dataset(subset, shuffle)


def _encode(numbers: np.ndarray, label_mode: str | None, names: list[str]) -> np.ndarray:
    if label_mode == "categorical":
        return to_categorical(numbers, len(names), "float32")
    if label_mode == "binary" and len(names) != 2:
        raise ValueError(
            f"label_mode='binary' needs two classes, but there are {len(names)}: {names}. Pass "
            "label_mode='int', or choose two with class_names."
        )
    return numbers[:, None].astype("float32") if label_mode == "binary" else numbers
