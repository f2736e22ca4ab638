"""What the readers of text share: bytes to blocks of lines, to rows of cells, to typed columns."""
