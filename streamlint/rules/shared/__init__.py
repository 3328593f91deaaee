"""What the Python rules have in common: wording, edits, timelines and evidence."""
