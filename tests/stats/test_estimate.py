import math

import pytest
from pydantic import BaseModel

from recausal.stats.estimate import Estimate


def test_an_estimate_prints_digits_that_suit_its_interval():
    assert str(Estimate(value=0.71234, low=0.69, high=0.7345)) == "0.712 (0.690 to 0.735)"
    assert str(Estimate(value=0.00031, low=0.00024, high=0.0004)) == "0.00031 (0.00024 to 0.00040)"
    assert str(Estimate(value=1234.5678, low=1100, high=1400)) == "1,235 (1,100 to 1,400)"
    assert str(Estimate(value=0.0023, low=-0.1, high=0.2)) == "0.0023 (-0.1000 to 0.2000)"
    assert str(Estimate(value=-0.0023, low=-0.0023, high=-0.0023)) == "-0.0023 (-0.0023 to -0.0023)"
    assert str(Estimate(value=1e-17, low=-0.1, high=0.2)) == "0.000 (-0.100 to 0.200)"
    assert f"{Estimate(value=0.25, low=-0.1, high=0.5):+.0%}" == "+25% (-10% to +50%)"


def test_cannot_tell_has_a_reason_and_no_number():
    unknown = Estimate.cannot_tell("no overlap")
    assert unknown.to_dict() == {"value": None, "low": None, "high": None, "reason": "no overlap"}
    assert str(unknown) == "cannot tell (no overlap)"
    assert math.isnan(float(unknown))
    assert not unknown.excludes(0)
    assert unknown.map(math.sqrt) == unknown


def test_excludes_and_map():
    estimate = Estimate(value=2, low=1, high=4)
    assert [estimate.excludes(x) for x in (0, 1, 4, 5)] == [True, False, False, True]
    assert estimate.map(lambda x: 1 / x) == Estimate(value=0.5, low=0.25, high=1)


@pytest.mark.parametrize(
    "fields", [{}, {"value": 1}, {"value": math.nan, "low": 0, "high": 1}, {"value": 1, "low": 2, "high": 0}]
)
def test_a_bare_or_broken_number_is_refused(fields):
    with pytest.raises(ValueError, match="validation error"):
        Estimate(**fields)


def test_it_survives_json_as_a_field():
    class Holder(BaseModel):
        estimates: list[Estimate]

    holder = Holder(estimates=[Estimate(value=1, low=0, high=2), Estimate.cannot_tell("why")])
    assert Holder.model_validate_json(holder.model_dump_json()) == holder
