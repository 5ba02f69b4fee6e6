"""A model's forward pass for other runtimes, with a file for each format."""
