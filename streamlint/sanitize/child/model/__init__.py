"""Decides what is ordered. It knows addresses and stream handles, and nothing of torch."""
