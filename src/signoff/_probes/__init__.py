"""Probes measure what a model remembers, wrongly accepts and invents in a long conversation."""
