"""The loops that drive the verified step."""
