"""A module for each paper, whose functions return the blocks of a section of its page."""
