"""Which of the item features say what kind of thing an item is."""

import re
from collections import Counter
from collections.abc import Sequence

from recausal.data.tables import fold
from recausal.errors import InputError, suggestion

_USUAL = re.compile("categor|genre|topic|tag")


def choose_columns(sources: Sequence[str], asked: str | None) -> list[str]:
    """`sources` has the column of each category on offer, and `asked` is one column or several with commas.

    By default it is the column that is named like a category, or else the one with the most levels. Flags
    are one category each, so where there is nothing else they are taken together.
    """
    levels = Counter(sources)
    if not levels:
        raise InputError("The item features hold no categories. Add a column of categories, tags or flags.")
    if asked is None:
        if not (several := [column for column, count in levels.items() if count > 1]):
            return list(levels)
        return [max(several, key=lambda column: (bool(_USUAL.search(fold(column))), levels[column]))]
    known = {fold(column): column for column in levels}
    names = [asked] if fold(asked) in known else asked.split(",")
    for name in names:
        if fold(name) not in known:
            raise InputError(
                f"The item features have no column of categories {name.strip()!r}. {suggestion(name, levels)}"
            )
    return list(dict.fromkeys(known[fold(name)] for name in names))
