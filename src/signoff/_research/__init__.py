"""The research loop: hypothesis, edit, measure, and keep or discard."""
