"""A search's spec, its recipes as people write them, and the summary of its result."""
