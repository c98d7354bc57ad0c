"""The database and the artifact folders."""
