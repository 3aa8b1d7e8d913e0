"""Importing and exporting task lists."""
