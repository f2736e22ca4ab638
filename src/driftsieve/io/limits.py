"""Limits on input, set well above what real files bring."""

MAX_LINE_BYTES = 32 << 20
MAX_COLUMNS = 200_000
MAX_JSON_DEPTH = 64

# A compressed file may always give FREE_EXPANSION_BYTES. Past that it may give MAX_EXPANSION bytes
# for each byte read, so that a large log passes and a decompression bomb stops early.
FREE_EXPANSION_BYTES = 256 << 20
MAX_EXPANSION = 500

# A workbook or a JSON array cannot be read piece by piece.
MAX_DOCUMENT_BYTES = 1 << 30

# Formats that leave cells out (JSON, svmlight, workbooks) can describe a huge table in a few bytes.
MAX_FILLED_CELLS = 200_000_000
MAX_SHEET_AREA = 10_000_000
