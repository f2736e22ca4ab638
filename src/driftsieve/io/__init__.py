"""Files and streams to polars tables, and back."""
