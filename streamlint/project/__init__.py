"""What lies around a linted file: its project's modules, and an index of who defines and uses each name."""
