"""Other libraries' modules behind one `init` and `apply`."""
