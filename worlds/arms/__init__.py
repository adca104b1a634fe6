"""Arms from their own files."""
