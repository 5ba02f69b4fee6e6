"""Grids of images, with their labels, boxes or masks."""

from __future__ import annotations

import math
import os
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, TypedDict, Unpack

import numpy as np

from kerax.support import errors
from kerax.support.types import TensorLike
from kerax.visualization import drawing
from kerax.visualization.drawing import Boxes, Color

if TYPE_CHECKING:
    from matplotlib.artist import Artist


class _Output(TypedDict, total=False):
    scale: float
    path: str | os.PathLike[str] | None
    show: bool | None
    transparent: bool
    dpi: float


def plot_image_gallery(
    images: TensorLike,
    y_true: TensorLike | None = None,
    y_pred: TensorLike | None = None,
    label_map: Mapping[int, str] | None = None,
    rows: int | None = None,
    cols: int | None = None,
    value_range: Sequence[float] = (0, 255),
    scale: float = 2,
    path: str | os.PathLike[str] | None = None,
    show: bool | None = None,
    transparent: bool = True,
    dpi: float = 60,
    legend_handles: Sequence[Artist] | None = None,
    data_format: str | None = None,
) -> None:
    """Shows a batch of images in a grid, or saves it. If it does neither, the figure stays open.

    Args:
        images: The batch.
        y_true: The class of each image, for its title.
        y_pred: The predicted class of each.
        label_map: Names by class.
        rows: The grid's height. By default it is about square, and holds all the images.
        cols: Its width. With `rows` too, the images that do not fit are left out.
        value_range: The values of black and white.
        scale: The side of each cell, in inches.
        path: A file to save the figure in.
        show: Whether to show it. By default it is shown unless it is saved.
        transparent: Whether the file has no background.
        dpi: The file's pixels per inch.
        legend_handles: Matplotlib artists for a legend below the grid.
        data_format: "channels_last", the default, or "channels_first".
    """
    pyplot = errors.import_extra("matplotlib.pyplot", "plot")
    pictures = drawing.as_pictures(images, data_format, value_range)
    if not (total := len(pictures)):
        raise ValueError("images is empty. Pass at least one image.")
    titles = [
        _titles(*each, label_map or {}, total)
        for each in (("y_true", "Label", y_true), ("y_pred", "Pred", y_pred))
    ]
    cols = None if cols is None else errors.whole_number("cols", cols)
    if rows is None:
        rows = math.ceil(total / cols if cols else math.sqrt(total))
    rows = errors.whole_number("rows", rows)
    cols = cols or math.ceil(total / rows)
    figure = pyplot.figure(figsize=(cols * scale, rows * scale), layout="constrained")
    for index, picture in enumerate(pictures[: rows * cols]):
        ax = figure.add_subplot(rows, cols, index + 1)
        ax.imshow(picture)
        ax.set_axis_off()
        ax.set_title("  ".join(each[index] for each in titles if each), size=8, parse_math=False)
    if legend_handles:
        figure.legend(handles=legend_handles, loc="outside lower center", ncols=min(cols, 2))
    if path is not None:
        figure.savefig(path, dpi=dpi, transparent=transparent, bbox_inches="tight", pad_inches=0)
    if show := (path is None if show is None else show):
        pyplot.show()
    if show or path is not None:
        pyplot.close(figure)


def _titles(
    argument: str, prefix: str, labels: TensorLike | None, names: Mapping[int, str], total: int
) -> list[str]:
    if labels is None:
        return []
    if (given := np.asarray(labels)).size != total:
        raise ValueError(
            f"{argument} has shape {given.shape}, but there are {total} images. Pass one class for "
            "each; of scores or one-hot labels, their argmax."
        )
    return [f"{prefix}: {names.get(label, label)}" for label in given.ravel().tolist()]


def plot_bounding_box_gallery(
    images: TensorLike,
    bounding_box_format: str,
    y_true: Boxes | None = None,
    y_pred: Boxes | None = None,
    value_range: Sequence[float] = (0, 255),
    true_color: Color = (0, 188, 212),
    pred_color: Color = (255, 235, 59),
    line_thickness: int = 2,
    font_scale: float = 1.0,
    text_thickness: int | None = None,
    class_mapping: Mapping[int, str] | None = None,
    ground_truth_mapping: Mapping[int, str] | None = None,
    prediction_mapping: Mapping[int, str] | None = None,
    legend: bool = False,
    legend_handles: Sequence[Artist] | None = None,
    rows: int | None = None,
    cols: int | None = None,
    data_format: str | None = None,
    **kwargs: Unpack[_Output],
) -> None:
    """A gallery of `images` with the boxes `y_true` in `true_color` and `y_pred` in `pred_color`.

    `class_mapping` names the labels of both, unless `ground_truth_mapping` or `prediction_mapping`
    does. `legend` explains the two colours. `bounding_box_format`, `line_thickness`, `font_scale`
    and `text_thickness` are as for `draw_bounding_boxes`. `value_range`, `legend_handles`, `rows`,
    `cols`, `data_format` and `kwargs` are as for `plot_image_gallery`.
    """
    patches = errors.import_extra("matplotlib.patches", "plot")
    pictures, handles = drawing.as_pictures(images, data_format, value_range), []
    style = line_thickness, text_thickness, font_scale
    for label, boxes, color, names in (
        ("Ground truth", y_true, drawing.rgb("true_color", true_color), ground_truth_mapping),
        ("Prediction", y_pred, drawing.rgb("pred_color", pred_color), prediction_mapping),
    ):
        if boxes is not None:
            pictures = drawing.draw_bounding_boxes(
                pictures, boxes, bounding_box_format, names or class_mapping, color, *style
            )
            handles.append(patches.Patch(color=np.divide(color, 255), label=label))
    handles = [*(handles if legend else ()), *(legend_handles or ())]
    plot_image_gallery(pictures, rows=rows, cols=cols, legend_handles=handles, **kwargs)


def plot_segmentation_mask_gallery(
    images: TensorLike,
    num_classes: int,
    value_range: Sequence[float] = (0, 255),
    y_true: TensorLike | None = None,
    y_pred: TensorLike | None = None,
    color_mapping: Mapping[int, Color] | None = None,
    blend: bool = True,
    alpha: float = 0.8,
    ignore_index: int = -1,
    data_format: str | None = None,
    **kwargs: Unpack[_Output],
) -> None:
    """A row for each of `images`: itself, then under the masks `y_true` and `y_pred`.

    `num_classes`, `color_mapping`, `blend`, `alpha` and `ignore_index` are as for
    `draw_segmentation_masks`. `value_range`, `data_format` and `kwargs` are as for
    `plot_image_gallery`.
    """
    pictures = drawing.as_pictures(images, data_format, value_range)
    style = num_classes, color_mapping, alpha, blend, ignore_index
    given = (masks for masks in (y_true, y_pred) if masks is not None)
    columns = [pictures, *(drawing.draw_segmentation_masks(pictures, x, *style) for x in given)]
    cells = np.stack(columns, 1).reshape(-1, *pictures.shape[1:])
    plot_image_gallery(cells, rows=len(pictures), cols=len(columns), **kwargs)
