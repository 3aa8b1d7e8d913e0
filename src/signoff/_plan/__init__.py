"""`signoff plan`: turns the user's intent into requirements, questions and contracts."""
