"""What library calls do to streams and memory. Nothing here runs the project's code."""
