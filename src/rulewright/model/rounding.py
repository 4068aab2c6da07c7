"""Numbers that read well."""

import math

from rulewright.compiled import kernel


def rounded_to_grain(value: float, grain: float) -> float:
    """`value` with its last digit in the decimal place of `grain`'s first."""
    return round(value, -math.floor(math.log10(grain))) + 0.0


def roundest(value: float, tolerance: float) -> float:
    """The number with the fewest digits within `tolerance` of `value`."""
    digits = -math.floor(math.log10(100 * tolerance))
    while abs((rounded := round(value, digits)) - value) > tolerance:
        digits += 1
    return rounded + 0.0


@kernel
def shortest_decimal(near: float, far: float) -> float:
    """The roundest number from `near` to `far`, both included; of several, the closest to `near`."""
    low, high = min(near, far), max(near, far)
    if low <= 0 <= high:
        return 0.0
    largest = int(math.log10(max(-low, high))) + 1
    # Powers of ten are exact up to 22, so that one operation gives the float that the decimal parses to.
    for exponent in range(min(largest, 22), max(largest - 16, -23), -1):
        scale = 10.0 ** float(abs(exponent))
        nearest = float(math.floor((near * scale if exponent < 0 else near / scale) + 0.5))
        for digits in (nearest, nearest + (1.0 if far > near else -1.0)):
            number = digits / scale if exponent < 0 else digits * scale
            if low <= number <= high:
                return number
    return near
