"""The abstract interpreter, and the checks that turn its traces into hazards. It knows no rule code."""
