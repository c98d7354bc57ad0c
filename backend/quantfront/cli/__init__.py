"""The command line: the only place that starts a worker."""
