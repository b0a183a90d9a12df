"""What moves in a resample: rows, labels, signs, draws with replacement, or simulated data.

A scheme turns a source (random bits, ranks to enumerate, or None for the data as observed) into
a batch, which offers statistics the reductions that suit it.
"""
