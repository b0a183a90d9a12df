"""What users call. Each checks its input, picks a scheme and a statistic, and runs."""
