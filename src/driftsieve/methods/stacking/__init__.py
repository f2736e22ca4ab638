"""Per-scenario stacking."""
