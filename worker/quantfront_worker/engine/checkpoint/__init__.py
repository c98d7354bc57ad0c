"""Read a checkpoint's weights part by part, and run them in the reference loader."""
