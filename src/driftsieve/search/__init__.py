"""What to try next: ask/tell strategies and the one loop that runs them."""
