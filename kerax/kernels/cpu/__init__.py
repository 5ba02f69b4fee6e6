"""The forms that XLA's CPU backend runs fastest."""
