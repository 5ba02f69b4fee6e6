"""BERT for classifying texts and pairs of texts."""

import inspect
from collections.abc import Mapping
from typing import Self, Unpack

from kerax import layers
from kerax.applications import bert_checkpoint, bert_encoder, hub
from kerax.layers.invocation import rehearse
from kerax.layers.options import LayerOptions
from kerax.models import Model
from kerax.support import errors
from kerax.support.types import Tensor
from kerax.symbolic import shapes

_SUPPORTED = {"model_type": "bert", "position_embedding_type": "absolute", "is_decoder": False}


class BertClassifier(Model):
    """BERT and a linear head. It takes what `BertTokenizer` returns, and gives logits.

    The sizes are named as in Hugging Face's config.json, and default to those of BERT base.
    `encoder` is the layer below the head: it returns `last_hidden_state` and `pooler_output`.
    """

    def __init__(
        self,
        num_classes: int = 2,
        *,
        vocab_size: int = 30522,
        hidden_size: int = 768,
        num_hidden_layers: int = 12,
        num_attention_heads: int = 12,
        intermediate_size: int = 3072,
        max_position_embeddings: int = 512,
        type_vocab_size: int = 2,
        hidden_act: str = "gelu",
        hidden_dropout_prob: float = 0.1,
        attention_probs_dropout_prob: float = 0.1,
        classifier_dropout: float | None = None,
        layer_norm_eps: float = 1e-12,
        initializer_range: float = 0.02,
        **kwargs: Unpack[LayerOptions],
    ) -> None:
        super().__init__(**kwargs)
        if hidden_size % errors.whole_number("num_attention_heads", num_attention_heads):
            raise ValueError(
                f"hidden_size must be a multiple of num_attention_heads={num_attention_heads}, "
                f"got {hidden_size}."
            )
        self.num_classes = errors.whole_number("num_classes", num_classes)
        self.vocab_size, self.type_vocab_size = vocab_size, type_vocab_size
        self.hidden_size, self.intermediate_size = hidden_size, intermediate_size
        self.num_hidden_layers, self.num_attention_heads = num_hidden_layers, num_attention_heads
        self.max_position_embeddings = max_position_embeddings
        self.hidden_act = errors.one_of("hidden_act", hidden_act, bert_encoder.ACTIVATIONS)
        self.hidden_dropout_prob, self.classifier_dropout = hidden_dropout_prob, classifier_dropout
        self.attention_probs_dropout_prob = attention_probs_dropout_prob
        self.layer_norm_eps, self.initializer_range = layer_norm_eps, initializer_range
        self.encoder = bert_encoder._Encoder(self)
        rate = hidden_dropout_prob if classifier_dropout is None else classifier_dropout
        self.dropout = layers.Dropout(rate, dtype=self.dtype_policy)
        self.classifier = bert_encoder.dense(self, "classifier", num_classes, dtype=self.dtype)
        rehearse(self, {"input_ids": shapes.Placeholder((1, 1), "int32")})
        self.trainable = self.trainable

    def call(self, inputs: Mapping[str, Tensor]) -> Tensor:  # type: ignore[override]
        return self.classifier(self.dropout(self.encoder(inputs)["pooler_output"]))

    @classmethod
    def from_pretrained(cls, name_or_folder: hub.Source, num_classes: int | None = None) -> Self:
        """Loads a BERT saved as safetensors, from `name_or_folder` on the Hub or on disk.

        The checkpoint's classifier is kept unless `num_classes` asks for another size. Without
        either, there are two classes. A checkpoint that would compute something else here than
        where it was saved is refused.
        """
        config = hub.read_json(name_or_folder, "config.json")
        for name, value in _SUPPORTED.items():
            if config.get(name, value) != value:
                raise ValueError(
                    f"name_or_folder='{name_or_folder}' has {name}={config[name]!r}, and only "
                    f"{value!r} is supported. Pass a BERT, such as 'google-bert/bert-base-cased'."
                )
        tensors = bert_checkpoint.read_tensors(hub.fetch(name_or_folder, "model.safetensors"))
        stored = len(tensors.get("classifier.weight", ()))
        if "BertForTokenClassification" in (config.get("architectures") or ()):
            stored = 0
        parameters = inspect.signature(BertClassifier.__init__).parameters.values()
        sizes = {
            p.name: config[p.name]
            for p in parameters
            if p.kind is p.KEYWORD_ONLY and p.name in config
        }
        model = cls((stored or 2) if num_classes is None else num_classes, **sizes)
        keep_classifier = model.num_classes == stored
        wants_new_head = num_classes is not None and not keep_classifier
        bert_checkpoint.load(model, tensors, name_or_folder, keep_classifier, wants_new_head)
        return model
