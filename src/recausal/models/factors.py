"""A fitted factor model as plain arrays."""

from dataclasses import dataclass, replace

import numpy as np

from recausal.parallel.local import each, spans

LANES = 16  # vectors are padded with zeros to a multiple of this, for the compiled loops
_COMPILED_FROM = 500_000  # pairs; below this NumPy finishes before Numba has loaded


def padded(count: int, width: int) -> np.ndarray:
    """Zeroed float32 vectors, a whole number of packs wide, that start on cache lines."""
    width = -(-max(width, 1) // LANES) * LANES
    buffer = np.zeros(count * width + LANES, np.float32)
    start = -buffer.ctypes.data // 4 % LANES
    return buffer[start : start + count * width].reshape(count, width)


def stacked(*columns: np.ndarray) -> np.ndarray:
    """Blocks of columns side by side, as padded vectors."""
    width = sum(block.shape[1] for block in columns)
    vectors = padded(len(columns[0]), width)
    np.concatenate(columns, axis=1, out=vectors[:, :width])
    return vectors


def blank_vectors(users: int, items: int, rank: int, biases: bool) -> tuple[np.ndarray, np.ndarray]:
    """Users' and items' vectors with nothing learned."""
    user_vectors, item_vectors = padded(users, rank + 2 * biases), padded(items, rank + 2 * biases)
    if biases:
        user_vectors[:, 1] = item_vectors[:, 0] = 1
    return user_vectors, item_vectors


@dataclass(frozen=True)
class Factors:
    """Scores `shift + scale * users[u] . items[i]`.

    With `biases`, a user's vector begins (bias, 1) and an item's (1, bias).
    """

    users: np.ndarray
    items: np.ndarray
    shift: float = 0.0
    scale: float = 1.0
    biases: bool = False

    def score(self, user: np.ndarray, item: np.ndarray) -> np.ndarray:
        """The score of each (user, item) pair of row numbers."""
        dots = np.empty(len(user), np.float32)

        def fill(span: slice) -> None:
            if len(user) < _COMPILED_FROM:
                np.einsum("ij,ij->i", self.users[user[span]], self.items[item[span]], out=dots[span])
            else:
                from recausal.models.kernels.rows import pair_dots

                pair_dots(user[span], item[span], self.users, self.items, dots[span])

        each(fill, spans(len(user), 1 << 15))
        scores = dots.astype(np.float64)
        scores *= self.scale
        scores += self.shift
        return scores

    def rescaled(self, slope: float, intercept: float) -> "Factors":
        """The model that scores `slope * score + intercept`."""
        return replace(self, shift=slope * self.shift + intercept, scale=slope * self.scale)

    def __add__(self, other: "Factors") -> "Factors":
        return Factors(
            stacked(self.users, other.users),
            stacked(self.items * self.scale, other.items * other.scale),
            self.shift + other.shift,
        )
