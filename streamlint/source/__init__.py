"""Source text to a small tree IR, parsed by libcst on demand."""
