"""The interpreter's state, and the primitives that change it."""
