"""`watch`: growing logs in, events out, and a state that survives any stop."""
