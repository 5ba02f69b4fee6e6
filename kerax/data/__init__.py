"""Every kind of input, as one stream of batches that can report and restore its position."""
