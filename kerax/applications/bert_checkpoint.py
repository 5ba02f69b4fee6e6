"""Loading Hugging Face's BERT tensors into our layers."""

import re
from pathlib import Path
from typing import Protocol

import numpy as np

from kerax.applications import bert_encoder, hub
from kerax.callbacks.logs import say
from kerax.core.variable import Variable
from kerax.layers import Dense
from kerax.support import errors

_EMBEDDINGS = {
    "word_embeddings": "words",
    "position_embeddings": "positions",
    "token_type_embeddings": "token_types",
    "LayerNorm": "norm",
}
_BLOCK = {
    "attention.self.query": "query",
    "attention.self.key": "key",
    "attention.self.value": "value",
    "attention.output.dense": "attention_output",
    "attention.output.LayerNorm": "attention_norm",
    "intermediate.dense": "intermediate",
    "output.dense": "projection",
    "output.LayerNorm": "output_norm",
}
# The heads of pretraining, and constants.
_NOT_NEEDED = re.compile(r"cls\..*|embeddings\.(position|token_type)_ids")
_OTHER_TASKS = re.compile(r"(classifier|qa_outputs)\.(weight|bias)")
_BELOW_THE_HEAD = ("embeddings.", "encoder.", "pooler.")


class _Classifier(Protocol):
    encoder: bert_encoder._Encoder
    classifier: Dense


def read_tensors(path: Path) -> dict[str, np.ndarray]:
    """The tensors by name, without the prefix and the old LayerNorm names that some files have."""
    safetensors = errors.import_extra("safetensors", "bert")
    try:
        stored = errors.import_extra("safetensors.numpy", "bert").load_file(path)
    except safetensors.SafetensorError as error:
        raise ValueError(f"{path} is damaged ({error}). Download or save it again.") from error
    return {
        name.removeprefix("bert.").replace(".gamma", ".weight").replace(".beta", ".bias"): tensor
        for name, tensor in stored.items()
    }


def _weights_by_name(model: _Classifier) -> dict[str, Variable]:
    encoder = model.encoder
    found = {f"embeddings.{theirs}": getattr(encoder, x) for theirs, x in _EMBEDDINGS.items()}
    for index, block in enumerate(encoder.blocks):
        found |= {f"encoder.layer.{index}.{k}": getattr(block, x) for k, x in _BLOCK.items()}
    found |= {"pooler.dense": encoder.pooler, "classifier": model.classifier}
    return {
        f"{prefix}.{name}": weight
        for prefix, layer in found.items()
        for name, weight in zip(("weight", "bias"), layer.weights, strict=False)
    }


def load(
    model: _Classifier,
    tensors: dict[str, np.ndarray],
    source: hub.Source,
    keep_classifier: bool,
    wants_new_head: bool,
) -> None:
    """Assigns the tensors, and accounts for each one that is absent or left over."""
    weights = _weights_by_name(model)
    loaded = [n for n in weights if n in tensors and (keep_classifier or "classifier" not in n)]
    new = [name for name in weights if name not in loaded]
    # A stored classifier was trained on its pooler's outputs. Only a new one can do without it.
    for part in () if keep_classifier else ("classifier", "pooler"):
        is_absent = not any(name.startswith(part) for name in loaded)
        weights = {n: w for n, w in weights.items() if not (is_absent and n.startswith(part))}
    if missing := [name for name in weights if name not in loaded]:
        raise ValueError(
            f"'{source}' lacks the tensors {_listed(missing)}. Pass a whole BERT checkpoint, with "
            "the config.json that it was saved with."
        )
    for name, weight in weights.items():
        tensor = tensors[name].T if weight.name == "kernel" else tensors[name]
        if tensor.shape != weight.shape:
            raise ValueError(
                f"The tensor {name} of '{source}' has shape {tensors[name].shape}, which does not "
                "fit its config.json. Pass the two as they were saved together."
            )
        weight.assign(tensor)
    unused = sorted(tensors.keys() - weights.keys())
    _refuse_unknown(unused, source, wants_new_head)
    parts = {"Started from random values": new, "Not used": unused}
    if report := " ".join(f"{k}: {_listed(names)}." for k, names in parts.items() if names):
        is_usual = all(map(_NOT_NEEDED.fullmatch, unused)) and "pooler.dense.weight" not in new
        (say if is_usual else errors.warn)(f"Loaded '{source}'. {report}")


def _refuse_unknown(unused: list[str], source: hub.Source, wants_new_head: bool) -> None:
    unknown = [n for n in unused if not (_NOT_NEEDED.fullmatch(n) or _OTHER_TASKS.fullmatch(n))]
    if inner := [name for name in unknown if name.startswith(_BELOW_THE_HEAD)]:
        raise ValueError(
            f"'{source}' has the tensors {_listed(inner)}, for which the BERT of its config.json "
            "has no place. Pass the config.json that it was saved with, and merge any adapters "
            "into the weights."
        )
    if unknown and not wants_new_head:
        raise ValueError(
            f"'{source}' has the tensors {_listed(unknown)}, which BertClassifier cannot use, so "
            "its logits would not be the checkpoint's. To train a new head, pass a num_classes "
            "for which it has no classifier. Otherwise save it without those tensors."
        )


def _listed(names: list[str]) -> str:
    """The names, with a pretraining head's as one, and a long list cut short."""
    names = list(dict.fromkeys(re.sub(r"^(cls\.\w+)\..*", r"\1.*", name) for name in names))
    return ", ".join(names[:20]) + (f" and {len(names) - 20} more" if names[20:] else "")
