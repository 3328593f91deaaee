"""What the analysis talks about: conditions, values, traces, hazards and summaries."""
