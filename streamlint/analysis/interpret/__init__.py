"""Runs the project's code. Its modules call each other, as the language's constructs do."""
