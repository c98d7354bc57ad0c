"""Use a recipe again: save it, apply it to another model, or offer it to a new search."""
