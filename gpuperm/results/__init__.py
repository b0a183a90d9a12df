"""What the procedures return: frozen, picklable host values that print and plot themselves."""
