"""`ImageDataGenerator`: from arrays, folders and tables to streams of augmented images."""

from __future__ import annotations

import os
from collections.abc import Hashable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from kerax.data.batches import pack_x_y_sample_weight
from kerax.preprocessing._augmentation import _Augmenter, as_images
from kerax.preprocessing._iterator import Batch, ImageIterator, Order, Saving
from kerax.support import errors, output
from kerax.support.files import PathLike
from kerax.support.types import TensorLike
from kerax.utils import folders
from kerax.utils.images import COLOR_MODES, height_and_width, img_to_array, load_img, pillow

if TYPE_CHECKING:
    from pandas import DataFrame

_SUFFIXES = ".png", ".jpg", ".jpeg", ".bmp", ".ppm", ".tif", ".tiff"
_MODES_WITH_CLASSES = "categorical", "binary", "sparse"


class ImageDataGenerator(_Augmenter):
    """Keras 2's image augmentation, which runs on the host. The `Random*` layers are faster."""

    def flow(
        self,
        x: TensorLike,
        y: TensorLike | None = None,
        batch_size: int = 32,
        shuffle: bool = True,
        sample_weight: TensorLike | None = None,
        seed: int | None = None,
        save_to_dir: PathLike | None = None,
        save_prefix: str = "",
        save_format: str = "png",
        ignore_class_split: bool = False,
        subset: str | None = None,
    ) -> ImageIterator:
        """Batches from arrays. In `x=(images, others)`, the other inputs pass through unchanged."""
        others: list[TensorLike] = []
        if isinstance(x, tuple | list) and len(x) == 2 and np.asarray(x[0]).ndim == 4:
            x, second = x
            others = second if isinstance(second, list) else [second]
        every = as_images(x, self.dtype)
        chosen = self._subset(len(every), subset)

        def rows_of(argument: str, values: TensorLike) -> np.ndarray:
            if len(array := np.asarray(values)) != len(every):
                raise ValueError(
                    f"{argument} has {len(array)} rows for {len(every)} images. Give it one each."
                )
            return array[chosen]

        images, targets = every[chosen], None if y is None else rows_of("y", y)
        weights = None if sample_weight is None else rows_of("sample_weight", sample_weight)
        extras = [rows_of("x[1]", other) for other in others]
        if subset and targets is not None and not ignore_class_split:
            rest = np.delete(np.asarray(y), chosen, axis=0)
            if not np.array_equal(np.unique(targets), np.unique(rest)):
                raise ValueError(
                    f"validation_split={self.validation_split} gives the subsets different classes "
                    "of y. Shuffle the arrays first, or pass ignore_class_split=True."
                )

        def complete(batch: np.ndarray, rows: np.ndarray) -> Batch:
            inputs = [batch, *(other[rows] for other in extras)] if extras else batch
            return _packed(inputs, None if targets is None else targets[rows], weights, rows)

        order = _not_empty(len(images), subset), batch_size, shuffle, seed
        saving = save_to_dir, save_prefix, save_format
        return ImageIterator(
            self, lambda row: images[row].copy(), complete, order, saving, x=images, y=targets
        )

    def flow_from_directory(
        self,
        directory: PathLike,
        target_size: Sequence[int] = (256, 256),
        color_mode: str = "rgb",
        classes: Sequence[str] | None = None,
        class_mode: str | None = "categorical",
        batch_size: int = 32,
        shuffle: bool = True,
        seed: int | None = None,
        save_to_dir: PathLike | None = None,
        save_prefix: str = "",
        save_format: str = "png",
        follow_links: bool = False,
        subset: str | None = None,
        interpolation: str = "nearest",
        keep_aspect_ratio: bool = False,
    ) -> ImageIterator:
        """Batches from a folder with a subfolder for each class."""
        errors.one_of("class_mode", class_mode, (*_MODES_WITH_CLASSES, "input", None))
        root = folders.existing_folder(directory)
        found = folders.class_folders(root, "classes", classes)
        paths, numbers = folders.files_by_class(root, found.values(), _SUFFIXES, follow_links)
        if not paths:
            raise folders.nothing_found(root, _SUFFIXES, "Put each class in a subfolder.")
        by_class = (np.flatnonzero(numbers == number) for number in range(len(found)))
        kept = np.concatenate([rows[self._subset(len(rows), subset)] for rows in by_class])
        names = [paths[row].removeprefix(os.path.join(root, "")) for row in kept]
        reading = color_mode, target_size, interpolation, keep_aspect_ratio
        order = _not_empty(len(names), subset), batch_size, shuffle, seed
        saving = save_to_dir, save_prefix, save_format
        labelling = class_mode, list(found), numbers[kept], None
        return self._from_files(root, names, reading, labelling, order, saving)

    def flow_from_dataframe(
        self,
        dataframe: DataFrame,
        directory: PathLike | None = None,
        x_col: str = "filename",
        y_col: Hashable | list[Hashable] = "class",
        weight_col: str | None = None,
        target_size: Sequence[int] = (256, 256),
        color_mode: str = "rgb",
        classes: Sequence[str] | None = None,
        class_mode: str | None = "categorical",
        batch_size: int = 32,
        shuffle: bool = True,
        seed: int | None = None,
        save_to_dir: PathLike | None = None,
        save_prefix: str = "",
        save_format: str = "png",
        subset: str | None = None,
        interpolation: str = "nearest",
        validate_filenames: bool = True,
    ) -> ImageIterator:
        """Batches of the files that `x_col` names, with classes or numbers from `y_col`."""
        class_mode = "raw" if class_mode == "other" else class_mode
        modes = *_MODES_WITH_CLASSES, "raw", "multi_output", "input", None
        has_classes = errors.one_of("class_mode", class_mode, modes) in _MODES_WITH_CLASSES
        if classes is not None and not has_classes:
            errors.warn(f"classes has no meaning for class_mode={class_mode!r}. Leave it out.")
        root, frame = os.fspath(directory or ""), dataframe
        paths = [os.path.join(root, n) for n in _column(frame, "x_col", x_col, (str, os.PathLike))]
        if validate_filenames:
            usable = np.array([_is_image(path) for path in paths])
            if not usable.all():
                errors.warn(
                    f"{(~usable).sum()} rows of '{x_col}' name no image file and are left out, the "
                    f"first of them '{paths[usable.argmin()]}'. Check directory and the suffixes."
                )
                frame = frame[usable]
        labels: Any = None
        if has_classes:
            frame, classes, labels = _number_classes(frame, y_col, classes, class_mode)
        chosen = self._subset(len(frame), subset)
        frame, labels = frame.iloc[chosen], labels and labels[chosen]
        if class_mode == "multi_output":
            labels = [_numbers(frame, "y_col", name) for name in np.array(y_col, ndmin=1).tolist()]
        elif class_mode == "raw":
            labels = _numbers(frame, "y_col", y_col)
        weights = None if weight_col is None else _numbers(frame, "weight_col", weight_col)
        reading = color_mode, target_size, interpolation, False
        order = _not_empty(len(frame), subset), batch_size, shuffle, seed
        saving = save_to_dir, save_prefix, save_format
        labelling = class_mode, classes if has_classes else None, labels, weights
        return self._from_files(root, list(frame[x_col]), reading, labelling, order, saving)

    def _subset(self, count: int, subset: str | None) -> slice:
        errors.one_of("subset", subset, (None, "training", "validation"))
        cut = int(count * (self.validation_split or 0))
        return slice(cut) if subset == "validation" else slice(cut if subset else 0, None)

    def _from_files(
        self,
        root: str,
        names: list[str],
        reading: tuple[str, Sequence[int], str, bool],
        labelling: tuple[str | None, Sequence[str] | None, Any, np.ndarray | None],
        order: Order,
        saving: Saving,
    ) -> ImageIterator:
        (color_mode, target_size, *_), (class_mode, classes, labels, weights) = reading, labelling
        paths, size = (
            [os.path.join(root, n) for n in names],
            height_and_width("target_size", target_size),
        )
        depth = len(COLOR_MODES[errors.one_of("color_mode", color_mode, COLOR_MODES)])

        def image_at(row: int) -> np.ndarray:
            return img_to_array(load_img(paths[row], *reading), self.data_format)

        def complete(images: np.ndarray, rows: np.ndarray) -> Batch:
            targets: Batch | None = images.copy() if class_mode == "input" else None
            if class_mode == "categorical":
                targets = np.zeros((len(rows), len(classes or ())), self.dtype)
                for target, row in zip(targets, rows, strict=True):
                    target[labels[row]] = 1
            elif class_mode in ("binary", "sparse"):
                targets = np.array([labels[row] for row in rows], self.dtype)
            elif class_mode in ("raw", "multi_output"):
                targets = labels[rows] if class_mode == "raw" else [each[rows] for each in labels]
            return _packed(images, targets, weights, rows)

        known = {"directory": root, "filenames": names, "filepaths": paths, "samples": len(paths)}
        known |= {"labels": labels, "class_mode": class_mode, "color_mode": color_mode}
        shape = (*size, depth) if self._channels == -1 else (depth, *size)
        known |= {"target_size": size, "image_shape": shape, "sample_weight": weights}
        if classes is not None:
            indices = {name: number for number, name in enumerate(classes)}
            known |= {"classes": labels, "class_indices": indices, "num_classes": len(indices)}
        of_classes = "" if classes is None else f" belonging to {len(classes)} classes"
        output.show(f"Found {len(paths)} images{of_classes}.")
        return ImageIterator(self, image_at, complete, order, saving, **known)


def _is_image(path: str) -> bool:
    if path.lower().endswith(_SUFFIXES):
        return os.path.isfile(path)
    try:
        pillow().open(path).close()
    except OSError:
        return False
    return True


def _packed(
    inputs: Batch, targets: Batch | None, weights: np.ndarray | None, rows: np.ndarray
) -> Batch:
    if targets is None:
        return inputs
    return pack_x_y_sample_weight(inputs, targets, None if weights is None else weights[rows])


def _not_empty(count: int, subset: str | None) -> int:
    if not count:
        remedy = "Change the generator's validation_split" if subset else "Check the file names"
        raise ValueError(f"No images are left for subset={subset!r}. {remedy}.")
    return count


def _column(frame: DataFrame, argument: str, name: object, kinds: tuple[type, ...]) -> list[Any]:
    column = frame[errors.one_of(argument, name, frame.columns)]
    for row, value in column.items():
        if not isinstance(value, kinds):
            raise TypeError(
                f"{argument} '{name}' holds {value!r} in row {row}, where a string is needed. Drop "
                "missing rows and convert the column with astype(str)."
            )
    return list(column)


def _numbers(frame: DataFrame, argument: str, names: Hashable | list[Hashable]) -> np.ndarray:
    for name in np.array(names, ndmin=1).tolist():
        errors.one_of(argument, name, frame.columns)
    values = np.array(frame[names].to_numpy().tolist())
    if values.dtype.kind not in "biuf":
        raise TypeError(f"{argument} {names!r} must hold numbers, got {values[0]!r}. Convert it.")
    return values


def _number_classes(
    frame: DataFrame, y_col: object, classes: Sequence[str] | None, class_mode: str | None
) -> tuple[DataFrame, list[str], list[int | list[int]]]:
    """The rows that have one of the classes, the classes, and each row's number or list of them."""
    given = _column(
        frame, "y_col", y_col, (str, list, tuple) if class_mode == "categorical" else (str,)
    )
    lists = [[names] if isinstance(names, str) else names for names in given]
    chosen = [] if classes is None else list(dict.fromkeys(classes))
    classes = chosen or sorted(set().union(*lists))
    if class_mode == "binary" and len(classes) != 2:
        raise ValueError(f"class_mode='binary' needs two classes, got {classes}. Pass 'sparse'.")
    number_of = {name: number for number, name in enumerate(classes)}
    numbers = [[number_of[name] for name in names if name in number_of] for names in lists]
    kept = [row for row, found in enumerate(numbers) if found or not chosen]
    labels = [numbers[row][0] if isinstance(given[row], str) else numbers[row] for row in kept]
    return frame.iloc[kept], classes, labels
