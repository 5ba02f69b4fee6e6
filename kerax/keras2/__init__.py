"""Keras 2's argument names and module paths."""
