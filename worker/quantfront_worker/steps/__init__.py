"""One step of a search: a typed request in, a typed result out, and no database."""
