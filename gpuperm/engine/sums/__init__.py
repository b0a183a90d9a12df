"""The exact null of a sum, without listing the arrangements: by shifts on a grid, or from two halves off it."""
