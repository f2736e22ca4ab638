"""Feature tables built from raw logs and reports."""
