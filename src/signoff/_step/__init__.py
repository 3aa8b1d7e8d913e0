"""The verified step, which every loop calls."""
