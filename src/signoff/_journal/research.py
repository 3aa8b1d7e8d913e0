"""What `research` keeps in the journal."""

TABLES = ""
