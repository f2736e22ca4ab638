"""A reader for each kind of file. `registry` says which one a file needs."""
