"""The ways to confine a process, one module each. `_host/sandbox.py` chooses among them."""
