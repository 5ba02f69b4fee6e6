"""Objects as plain data in Keras's layout, and the names that lead back to them."""
