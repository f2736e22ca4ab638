"""Tables to arrays: roles, labels, leak audit, encoding and splits."""
