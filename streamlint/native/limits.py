"""The error for a file that is too much to analyse. Each limit stands beside the code that it bounds."""


class LimitError(Exception):
    """The file is past one of the stated limits; the argument says which."""
