"""`harden`: cycles of red, green and refactor. Each stage starts from what the journal holds."""
