"""The Python API. `signoff` exports the public part, and the CLI uses nothing else of the product."""
