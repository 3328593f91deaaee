"""The experiments. This package runs in the user's interpreter: see `streamlint.attach` for what it may import."""
