"""Runs the checkers over many files: what to skip, what is cached, and the worker processes."""
