"""Keras's way of working, on the JAX stack."""
