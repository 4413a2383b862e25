"""Pieces of the sentences that the commands print."""


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def printable(text: str) -> str:
    """Users' text must not be able to send codes to the terminal."""
    return "".join(char if char.isprintable() else repr(char)[1:-1] for char in text)
