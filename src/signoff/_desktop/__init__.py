"""A private display with applications on it, and the tools that work it."""
