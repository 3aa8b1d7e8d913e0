"""The dashboard: pages and a JSON API over the same `Project` that the CLI uses."""
