"""Describe a search for reviewers, in pages and exports."""
