"""Probes: a battery that measures what a model keeps, swallows and invents in a long conversation."""
