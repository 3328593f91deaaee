"""Finds the hand-offs in a trace, and gives each a verdict."""
