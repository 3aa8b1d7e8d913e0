"""Runs agent calls and measurements on other machines, through Temporal. Imported only for a cluster."""
