class FormatError(ValueError):
    """A file or model cannot be read. The message tells the user why."""
