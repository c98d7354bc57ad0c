"""Claims jobs and runs each step in a child process. Imports no torch."""
