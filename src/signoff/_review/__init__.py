"""`signoff check`: puts any branch, or the uncommitted work, before the guards. It needs no board."""
