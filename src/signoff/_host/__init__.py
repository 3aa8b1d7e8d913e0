"""Access to the local machine: git, clones, processes and the sandbox."""
