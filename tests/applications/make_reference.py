"""Writes reference.json, the tokens and outputs that PyTorch Transformers gives.

Run it where torch and transformers are installed: python tests/applications/make_reference.py
"""

import json
from pathlib import Path

import torch
import transformers

MODELS = [
    "google/bert_uncased_L-2_H-128_A-2",
    "cross-encoder/ms-marco-MiniLM-L6-v2",
    "google-bert/bert-base-cased",
]
TEXTS = ["Hello, Wörld! 你好 [MASK]", "A cat. " * 9, ""]
PAIRS = ["Unbelievably short.", "It sat on the mat all day, and then it left.", "x"]
LENGTH = 20


def outputs_of(name):
    """The inputs, the encoder's outputs and, where the checkpoint has a classifier, its logits."""
    tokenizer = transformers.BertTokenizer.from_pretrained(name)
    inputs = tokenizer(
        TEXTS, PAIRS, max_length=LENGTH, padding="max_length", truncation=True, return_tensors="pt"
    )
    model = transformers.BertForSequenceClassification.from_pretrained(name).eval()
    with torch.no_grad():
        outputs = dict(model.bert(**inputs))
        if "BertForSequenceClassification" in (model.config.architectures or ()):
            outputs["logits"] = model(**inputs).logits
    return [{key: x.numpy() for key, x in each.items()} for each in (inputs, outputs)]


if __name__ == "__main__":
    reference = {"texts": TEXTS, "pairs": PAIRS, "max_length": LENGTH}
    for name in MODELS:
        inputs, outputs = outputs_of(name)
        reference[name] = {
            "inputs": {key: x.tolist() for key, x in inputs.items()},
            # The first two features stand for the rest, which the layers have mixed into them.
            "outputs": {k: x[..., :2].astype(float).round(6).tolist() for k, x in outputs.items()},
        }
    Path(__file__).with_name("reference.json").write_text(json.dumps(reference) + "\n")
