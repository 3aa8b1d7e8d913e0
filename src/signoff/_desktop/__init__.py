"""A private X display with applications on it, and the tools with which an agent controls it."""
