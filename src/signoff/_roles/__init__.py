"""The roles: for each, a prompt template and a reply schema."""
