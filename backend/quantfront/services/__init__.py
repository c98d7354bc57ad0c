"""Use cases, one transaction each. Nothing else writes to the database."""
