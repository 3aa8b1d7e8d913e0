"""Agent calls: the back ends, calls that survive a kill, prompts and replies."""
