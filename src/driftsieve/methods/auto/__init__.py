"""The default method, `auto`, and the default model. Their formulas are ours."""
