"""What signoff itself costs. The model is scripted on every side. docs/figures.md gives the method."""
