"""Pretrained models. Keras's applications are left out."""

from kerax.applications.bert import BertClassifier
from kerax.applications.bert_tokenizer import BertTokenizer

__all__ = ["BertClassifier", "BertTokenizer"]
