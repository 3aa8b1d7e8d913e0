"""The command line: a thin surface over `Project`. No rules live here."""
