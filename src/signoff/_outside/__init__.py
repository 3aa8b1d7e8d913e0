"""Lets an executor that signoff did not start claim a task and submit its work."""
