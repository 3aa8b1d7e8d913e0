"""The checks that only `harden` uses."""
