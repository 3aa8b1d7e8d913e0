"""Modules that run in the project's Python, whatever its version. They import nothing from signoff."""
