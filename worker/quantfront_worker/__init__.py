"""Runs the steps of a search."""
