"""Reading what users pass: arrays, labels and options."""
