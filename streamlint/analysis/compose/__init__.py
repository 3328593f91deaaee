"""Chooses what to run: a function alone, under its callers, or beside the other methods of its class."""
