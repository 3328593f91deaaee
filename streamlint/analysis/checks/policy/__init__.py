"""Turns the evidence on a hand-off into its verdict. Nothing else drops a finding, and each silence has a named reason.

A fault needs two streams that are known to differ, memory that both ends touch, nothing between them that may wait,
and a caller that can get there. Where one end is only presumed, the rest of the project has to bear it out.
"""
