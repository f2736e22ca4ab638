"""The selection methods, a file or folder each."""
