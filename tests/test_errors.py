import numpy as np
import pytest

from recausal.errors import InputError, number_within, whole_number


def test_whole_numbers_come_back_as_python_integers():
    assert [type(whole_number("k", each, 1, 3)) for each in (1, np.int8(3))] == [int, int]


@pytest.mark.parametrize("value", [0, 4, 2.0, True, "2", None])
def test_anything_else_is_refused_with_its_range(value):
    with pytest.raises(InputError, match="k must be a whole number from 1 to 3, not"):
        whole_number("k", value, 1, 3)


@pytest.mark.parametrize("value", [-0.1, float("nan"), True, "0.5", None])
def test_a_number_must_lie_within_its_range(value):
    assert number_within("share", np.float32(0.5), 0, 1) == 0.5
    with pytest.raises(InputError, match="share must be a number from 0 to 1, not"):
        number_within("share", value, 0, 1)
