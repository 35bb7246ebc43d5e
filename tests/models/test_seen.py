import numpy as np
import pytest

from recausal.models.seen import Seen


@pytest.mark.parametrize("density", [0, 0.05, 0.5, 1])
def test_holds_agrees_with_the_dense_matrix(density):
    met = np.random.default_rng(0).random((20, 33)) < density
    met[[0, 7, 19]] = False
    user, item = np.indices(met.shape).reshape(2, -1)
    np.testing.assert_array_equal(Seen.of(*met.nonzero(), len(met)).holds(user, item), met.ravel())
