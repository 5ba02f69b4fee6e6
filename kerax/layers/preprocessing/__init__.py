"""Layers that turn text, categories and raw numbers into what a network takes."""
