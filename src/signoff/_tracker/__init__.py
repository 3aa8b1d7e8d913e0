"""`signoff watch`: from a labelled issue to a pull request."""
