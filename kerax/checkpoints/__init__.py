"""A run's state on disk, through Orbax."""
