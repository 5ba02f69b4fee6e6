"""The `kerax port` command. Nothing else in kerax imports it, and it exports no Python names."""
