"""From a family's layers to a model with its weights, and to a constructor with Keras's name."""

from collections.abc import Callable
from typing import NamedTuple, TypeVar

from kerax import layers
from kerax.activations import ActivationLike
from kerax.applications._blocks import pooled
from kerax.applications._official import Release
from kerax.applications._request import ImageShape, Request
from kerax.layers.weights import left_blank
from kerax.models import Model
from kerax.support.context import setting
from kerax.support.files import PathLike
from kerax.symbolic import KerasTensor, get_source_inputs

Application = Callable[..., Model]
F = TypeVar("F", bound=Application)

_ARGUMENTS = """
Args:
    include_top: Whether to end in the classifier.
    weights: "imagenet" to download Keras's, the path of a file, or None for random ones.
    input_tensor: A symbolic tensor to build on, in place of a new `Input`.
    input_shape: Of one image. Without the classifier its sides may be None, as by default.
    pooling: "avg" or "max", to get one vector for each image without the classifier.
    classes: The number of the classifier's outputs.
    classifier_activation: None gives logits.
    name: The model's.
"""


class Design(NamedTuple):
    """One member of a family."""

    # Applies all its layers to the images.
    network: Callable[[KerasTensor, Request], KerasTensor]
    release: Release
    # The side of the images that it was trained on, or None if its classifier takes any.
    size: int | None = 224
    smallest: int = 32


def assemble(design: Design, request: Request) -> Model:
    images = request.images(design.size, design.smallest)
    file = request.weights
    if request.is_imagenet:
        file = design.release.file(request.include_top).fetched()
    with setting(left_blank, file is not None):
        outputs = design.network(images, request)
    sources = get_source_inputs(images)
    model = Model(sources[0] if len(sources) == 1 else sources, outputs, name=request.name)
    if file is not None:
        # The official file has no weights for the user's layers that lead to `input_tensor`.
        is_partial = request.is_imagenet and sources[0] is not images
        (Model(images, outputs, name=model.name) if is_partial else model).load_weights(file)
    return model


def classified(x: KerasTensor, request: Request, name: str = "predictions") -> KerasTensor:
    return layers.Dense(request.classes, request.classifier_activation, name=name)(x)


def plain_top(x: KerasTensor, request: Request, names_pool: bool = True) -> KerasTensor:
    """An average over the image and a Dense layer, or else the pooling that was asked for."""
    if request.include_top:
        return classified(pooled(x, "avg"), request)
    return pooled(x, request.pooling, names_pool)


def published(constructor: F, module: str, title: str, summary: str, **arguments: str) -> F:
    """Makes it `module.title`, with a docstring that covers its own `arguments` too."""
    own = "".join(f"    {name}: {meaning}\n" for name, meaning in arguments.items())
    constructor.__name__ = constructor.__qualname__ = title
    constructor.__module__, constructor.__doc__ = module, f"{title}: {summary}\n{_ARGUMENTS}{own}"
    return constructor


def application(module: str, title: str, name: str, summary: str, design: Design) -> Application:
    """The constructor of a model that has no arguments of its own."""

    def constructor(
        include_top: bool = True,
        weights: PathLike | None = "imagenet",
        input_tensor: KerasTensor | None = None,
        input_shape: ImageShape | None = None,
        pooling: str | None = None,
        classes: int = 1000,
        classifier_activation: ActivationLike = "softmax",
        name: str | None = name,
    ) -> Model:
        given = include_top, weights, input_tensor, input_shape, pooling, classes
        return assemble(design, Request(*given, classifier_activation, name))

    return published(constructor, module, title, summary)
