"""`harden`: cycles in which red finds flaws, green fixes them, and refactor simplifies the code.

Each step of a cycle starts from the state in the journal.
"""
