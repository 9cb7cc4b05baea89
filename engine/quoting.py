"""Names and texts as standard SQL spells them."""


def quote(name: str, mark: str = '"') -> str:
    return mark + name.replace(mark, mark * 2) + mark


def literal(text: str) -> str:
    return quote(text, "'")
