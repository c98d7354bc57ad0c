"""Pack a calibrated model, write it as a checkpoint, and validate the files."""
