"""What `harden` keeps in the journal."""

TABLES = ""
