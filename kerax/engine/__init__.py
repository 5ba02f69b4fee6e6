"""The one loop behind `fit`, `evaluate` and `predict`: placement, fusion and epochs."""
