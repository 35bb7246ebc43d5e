"""A number with its interval, or the reason why there is none."""

import math
from collections.abc import Callable
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, model_validator


class Estimate(BaseModel):
    """A value and its 95% interval. If the data cannot tell, all three are None and `reason` says why."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    value: float | None = None
    low: float | None = None
    high: float | None = None
    reason: str | None = None

    @model_validator(mode="after")
    def _numbers_or_reason(self) -> Self:
        if self.value is None or self.low is None or self.high is None:
            if (self.value, self.low, self.high) != (None, None, None) or not self.reason:
                raise ValueError("an estimate needs value, low and high, or else only a reason")
        elif self.low > self.high:
            raise ValueError("the interval's low end is above its high end")
        return self

    @classmethod
    def cannot_tell(cls, reason: str) -> Self:
        return cls(reason=reason)

    def excludes(self, x: float) -> bool:
        """Whether the interval rules `x` out. An estimate that cannot tell rules nothing out."""
        return self.low is not None and self.high is not None and not self.low <= x <= self.high

    def map(self, monotone: Callable[[float], float]) -> Self:
        """The estimate of a rising or falling function of this quantity."""
        if self.value is None or self.low is None or self.high is None:
            return self
        low, high = sorted((monotone(self.low), monotone(self.high)))
        return type(self)(value=monotone(self.value), low=low, high=high)

    def to_dict(self) -> dict[str, Any]:
        return self.model_dump()

    def __float__(self) -> float:
        return math.nan if self.value is None else self.value

    def __format__(self, spec: str) -> str:
        """`spec` applies to each number. Without one, the value and the interval's width show two digits."""
        if self.value is None or self.low is None or self.high is None:
            return f"cannot tell ({self.reason})"
        if not spec:
            width = self.high - self.low
            sizes = width, abs(round(self.value, 8))  # less than that is rounding noise
            decimals = max(1 - math.floor(math.log10(size)) if size else 0 for size in sizes)
            decimals = decimals if width else max(decimals, 3)
            spec = f"z,.{min(max(decimals, 3 if abs(self.value) < 10 else 0), 8)}f"
        return f"{self.value:{spec}} ({self.low:{spec}} to {self.high:{spec}})"

    def __str__(self) -> str:
        return format(self)

    def __repr__(self) -> str:
        if self.value is None:
            return f"Estimate.cannot_tell({self.reason!r})"
        return f"Estimate(value={self.value:.6g}, low={self.low:.6g}, high={self.high:.6g})"
