"""Each route calls one use case, and answers with what it changed."""
