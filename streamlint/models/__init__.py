"""Tables that say what library calls do. Each table names the document or measurement behind it."""


def words(text: str) -> frozenset[str]:
    return frozenset(text.split())
