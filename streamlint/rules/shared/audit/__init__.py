"""Builds the accounts of hand-offs, only when the audit or an editor asks."""
