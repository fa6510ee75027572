"""Showing names that come from a model."""


def printable(text: str) -> str:
    """Escapes the characters that could steer a terminal."""
    return "".join(each if each.isprintable() else ascii(each)[1:-1] for each in text)
