"""Lending tasks to executors that signoff did not start."""
