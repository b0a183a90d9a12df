"""What is computed. Each statistic prepares its data once, names a reduction, and finishes."""
