"""What any program needs: errors, files, names, dtypes, locks and processes."""
