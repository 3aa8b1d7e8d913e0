"""Modules that run inside the project's own Python, whatever its version. They import nothing of signoff."""
