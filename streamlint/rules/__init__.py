"""One module per rule, named `stlNNN_some_name`. Its docstring is the rule's page; its first line is the summary."""

NATIVE_PREFIX = "stl5"
