"""The command line. It parses arguments, calls `Project` and prints the result; it holds no rules."""
