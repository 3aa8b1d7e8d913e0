"""The built-in agent. `loop.py` is the place to start reading."""
