"""The one batch loop, what it keeps of the null, and the p-values that follow."""
