"""What to do about each thing that the command leaves."""

import re

from kerax.keras2 import old_paths

SEED = (
    "An integer seed repeats the same values on each call in kerax. Remove it, or make one "
    "kerax.random.SeedGenerator(seed) and pass that to the kerax.random function."
)
_ADVICE = {
    r"tf\.distribute": "fit spreads over all devices by itself. Remove the strategy and its uses.",
    r"tf\.(config|device|test)": "JAX finds the devices. Remove this, or use jax.devices().",
    r"tf\.(get_logger|autograph|name_scope|.*eager|.*logging)": "kerax has no use for it. Drop it.",
    r"tf\.(compat\.v1|Session|placeholder)": "Write it in the style of TensorFlow 2 first.",
    r"tf\.data": "Read the data in Python for kerax.data.Dataset, or keep the whole pipeline in "
    "TensorFlow, its map functions included: fit takes a tf.data.Dataset too.",
    r"tf\.(io|image\.decode)": "Use Python's own files, and kerax.utils.load_img for images.",
    r"tf\.image": "Use kerax.ops.image, or an image layer such as RandomCrop or RandomContrast.",
    r"tf\.strings": "Use Python's str methods, or layers.TextVectorization.",
    r"tf\.random": "Use kerax.random or jax.random.",
    r"tf\.(train|saved_model|lite)": "Use model.save, model.export or kerax.Trainer's checkpoints.",
    r"tf\.summary": "Use the TensorBoard callback.",
    r"tf\.print": "Use print, or jax.debug.print in a compiled step.",
    r"tf\.Module": "Subclass kerax.Layer.",
    r"tf\.TensorShape": "Use a tuple.",
    r"tf\.nest": "Use jax.tree.",
    r"tf\.(py|numpy)_function": "Call the function itself; in a step, use jax.pure_callback.",
    r"tf\.boolean_mask": "Write x[mask], or ops.where in a compiled step, where shapes are fixed.",
    r"tf\.clip_by_(global_)?norm": "Give the optimizer clipnorm or global_clipnorm.",
    r"tf\.(__version__|version)": "Remove the version check.",
    r"tf$": "Replace this use of the module itself, so that its import can go.",
    r"tfds": "Load with kerax.data.load, whose datasets give NumPy arrays.",
    r"kera[sx]": "Use one that kerax has, or write it as a function or subclass of your own.",
    r"": "Write it with kerax.ops or jax.numpy.",
}


class Unportable(Exception):
    """Code that stays as it is. The message says why, and what to do."""


def missing(path: str) -> Unportable:
    for name, refusal in old_paths.REFUSALS.items():
        if f"{path}.".replace("keras.", "kerax.", 1).startswith(f"{name}."):
            return Unportable(refusal)
    advice = next(text for start, text in _ADVICE.items() if re.match(start, path))
    return Unportable(f"kerax has no counterpart. {advice}")
