"""What a method is: its parameters, and what it returns."""
