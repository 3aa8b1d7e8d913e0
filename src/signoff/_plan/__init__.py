"""`signoff plan`: from the user's words to requirements, questions and contracts."""
