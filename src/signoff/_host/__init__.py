"""The machine: git, clones, processes and the sandbox."""
