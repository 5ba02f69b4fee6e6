"""NumPy's operations on each element, with broadcasting."""

from collections.abc import Callable, Iterable
from typing import TypeVar

import jax.numpy as jnp

from kerax.core.tensors import as_tensor
from kerax.ops._define import binary, name_operations, op, unary, unary_float
from kerax.support.types import Tensor, TensorLike

__all__ = [
    "abs", "absolute", "add", "angle", "arccos", "arccosh", "arcsin", "arcsinh", "arctan",
    "arctan2", "arctanh", "bitwise_and", "bitwise_invert", "bitwise_left_shift", "bitwise_not",
    "bitwise_or", "bitwise_right_shift", "bitwise_xor", "cbrt", "ceil", "clip", "conj", "conjugate",
    "copysign", "cos", "cosh", "deg2rad", "divide", "divide_no_nan", "equal", "exp", "exp2",
    "expm1", "fabs", "float_power", "floor", "floor_divide", "fmax", "fmin", "fmod", "gcd",
    "greater", "greater_equal", "heaviside", "hypot", "i0", "imag", "isclose", "isfinite", "isin",
    "isinf", "isnan", "isneginf", "isposinf", "isreal", "lcm", "ldexp", "left_shift", "less",
    "less_equal", "log", "log10", "log1p", "log2", "logaddexp", "logaddexp2", "logical_and",
    "logical_not", "logical_or", "logical_xor", "maximum", "minimum", "mod", "multiply",
    "nan_to_num", "negative", "nextafter", "not_equal", "power", "rad2deg", "real", "reciprocal",
    "right_shift", "round", "select", "sign", "signbit", "sin", "sinc", "sinh", "sqrt", "square",
    "subtract", "tan", "tanh", "true_divide", "trunc", "vectorize", "where",
]  # fmt: skip

T = TypeVar("T")

abs = unary(jnp.abs, "The magnitude.")
absolute = unary(jnp.abs, "The magnitude.")
angle = unary(jnp.angle, "The phase of a complex number, in radians.")
arccos = unary_float(jnp.arccos, "The inverse cosine.")
arccosh = unary_float(jnp.arccosh, "The inverse hyperbolic cosine.")
arcsin = unary_float(jnp.arcsin, "The inverse sine.")
arcsinh = unary_float(jnp.arcsinh, "The inverse hyperbolic sine.")
arctan = unary_float(jnp.arctan, "The inverse tangent.")
arctanh = unary_float(jnp.arctanh, "The inverse hyperbolic tangent.")
bitwise_invert = bitwise_not = unary(jnp.invert, "Flips every bit.")
cbrt = unary_float(jnp.cbrt, "The cube root.")
ceil = unary_float(jnp.ceil, "Rounds up.")
conjugate = conj = unary(jnp.conj, "The complex conjugate.")
cos = unary_float(jnp.cos, "The cosine.")
cosh = unary_float(jnp.cosh, "The hyperbolic cosine.")
deg2rad = unary_float(jnp.deg2rad, "Degrees as radians.")
exp = unary_float(jnp.exp, "`e**x`.")
exp2 = unary_float(jnp.exp2, "`2**x`.")
expm1 = unary_float(jnp.expm1, "`exp(x) - 1`, accurate near zero.")
fabs = unary_float(jnp.fabs, "The magnitude, as a float.")
floor = unary_float(jnp.floor, "Rounds down.")
i0 = unary_float(jnp.i0, "The modified Bessel function of the first kind and order zero.")
imag = unary(jnp.imag, "The imaginary part.")
isfinite = unary(jnp.isfinite, "Where `x` is neither infinite nor NaN.")
isinf = unary(jnp.isinf, "Where `x` is infinite.")
isnan = unary(jnp.isnan, "Where `x` is NaN.")
isneginf = unary(jnp.isneginf, "Where `x` is minus infinity.")
isposinf = unary(jnp.isposinf, "Where `x` is plus infinity.")
isreal = unary(jnp.isreal, "Where the imaginary part is zero.")
log = unary_float(jnp.log, "The natural logarithm.")
log10 = unary_float(jnp.log10, "The logarithm to base 10.")
log1p = unary_float(jnp.log1p, "`log(1 + x)`, accurate near zero.")
log2 = unary_float(jnp.log2, "The logarithm to base 2.")
logical_not = unary(jnp.logical_not, "Where `x` is false.")
negative = unary(jnp.negative, "`-x`.")
rad2deg = unary_float(jnp.rad2deg, "Radians as degrees.")
real = unary(jnp.real, "The real part.")
reciprocal = unary_float(jnp.reciprocal, "`1 / x`.")
sign = unary(jnp.sign, "-1, 0 or 1, as `x` is negative, zero or positive.")
signbit = unary(jnp.signbit, "Where the sign bit is set.")
sin = unary_float(jnp.sin, "The sine.")
sinc = unary_float(jnp.sinc, "`sin(pi * x) / (pi * x)`.")
sinh = unary_float(jnp.sinh, "The hyperbolic sine.")
sqrt = unary_float(jnp.sqrt, "The square root.")
square = unary(jnp.square, "`x * x`.")
tan = unary_float(jnp.tan, "The tangent.")
tanh = unary_float(jnp.tanh, "The hyperbolic tangent.")
trunc = unary(jnp.trunc, "Rounds towards zero.")

add = binary(jnp.add, "`x1 + x2`.")
arctan2 = binary(jnp.arctan2, "The angle of the point `(x2, x1)`.")
copysign = binary(jnp.copysign, "The magnitude of `x1` with the sign of `x2`.")
divide = true_divide = binary(jnp.divide, "`x1 / x2`.")
equal = binary(jnp.equal, "`x1 == x2`.")
float_power = binary(jnp.float_power, "`x1**x2`, computed in floats.")
floor_divide = binary(jnp.floor_divide, "`x1 // x2`.")
fmax = binary(jnp.fmax, "The larger of the two, passing over NaN.")
fmin = binary(jnp.fmin, "The smaller of the two, passing over NaN.")
fmod = binary(jnp.fmod, "The remainder, with the sign of `x1`.")
gcd = binary(jnp.gcd, "The greatest common divisor.")
greater = binary(jnp.greater, "`x1 > x2`.")
greater_equal = binary(jnp.greater_equal, "`x1 >= x2`.")
heaviside = binary(jnp.heaviside, "0, `x2` or 1, as `x1` is negative, zero or positive.")
hypot = binary(jnp.hypot, "`sqrt(x1**2 + x2**2)`.")
lcm = binary(jnp.lcm, "The least common multiple.")
ldexp = binary(jnp.ldexp, "`x1 * 2**x2`.")
less = binary(jnp.less, "`x1 < x2`.")
less_equal = binary(jnp.less_equal, "`x1 <= x2`.")
logaddexp = binary(jnp.logaddexp, "`log(exp(x1) + exp(x2))`, computed stably.")
logaddexp2 = binary(jnp.logaddexp2, "`log2(2**x1 + 2**x2)`, computed stably.")
logical_and = binary(jnp.logical_and, "Where both are true.")
logical_or = binary(jnp.logical_or, "Where either is true.")
logical_xor = binary(jnp.logical_xor, "Where exactly one is true.")
maximum = binary(jnp.maximum, "The larger of the two.")
minimum = binary(jnp.minimum, "The smaller of the two.")
mod = binary(jnp.mod, "`x1 % x2`.")
multiply = binary(jnp.multiply, "`x1 * x2`.")
nextafter = binary(jnp.nextafter, "The next float after `x1` in the direction of `x2`.")
not_equal = binary(jnp.not_equal, "`x1 != x2`.")
power = binary(jnp.power, "`x1**x2`.")
subtract = binary(jnp.subtract, "`x1 - x2`.")

bitwise_and = op(lambda x, y: x & y, "`x & y`.")
bitwise_or = op(lambda x, y: x | y, "`x | y`.")
bitwise_xor = op(lambda x, y: x ^ y, "`x ^ y`.")
left_shift = bitwise_left_shift = op(lambda x, y: x << y, "`x << y`.")
right_shift = bitwise_right_shift = op(lambda x, y: x >> y, "`x >> y`.")
nan_to_num = op(
    lambda x, nan=0.0, posinf=None, neginf=None: jnp.nan_to_num(x, True, nan, posinf, neginf),
    "Replaces NaN and infinities with finite numbers.",
)
isclose = op(
    lambda x1, x2, rtol=1e-5, atol=1e-8, equal_nan=False: jnp.isclose(
        x1, x2, rtol, atol, equal_nan
    ),
    "Where the two differ by at most `atol + rtol * abs(x2)`.",
)
isin = op(
    lambda x1, x2, assume_unique=False, invert=False: jnp.isin(x1, x2, assume_unique, invert),
    "Where the element of `x1` occurs anywhere in `x2`.",
)
where = op(
    lambda condition, x1=None, x2=None: jnp.where(condition, x1, x2),
    "`x1` where `condition` holds and `x2` elsewhere. Alone, the indices where it holds.",
)


@op
def clip(x: Tensor, x_min: TensorLike | None, x_max: TensorLike | None) -> Tensor:
    """Limits `x` to a range. A bound of None leaves that side open."""
    return jnp.clip(x, *(None if bound is None else as_tensor(bound) for bound in (x_min, x_max)))


@op
def divide_no_nan(x1: Tensor, x2: Tensor) -> Tensor:
    """`x1 / x2`, but zero, with a finite gradient, where `x2` is zero."""
    return jnp.where(x2 == 0, 0, x1 / jnp.where(x2 == 0, 1, x2))


@op
def select(
    condlist: Iterable[TensorLike], choicelist: Iterable[TensorLike], default: Tensor | float = 0
) -> Tensor:
    """At each position, the choice for the first condition that holds, or `default`."""
    return jnp.select([*map(as_tensor, condlist)], [*map(as_tensor, choicelist)], default)


def vectorize(
    pyfunc: Callable[..., T],
    *,
    excluded: Iterable[int | str] | None = None,
    signature: str | None = None,
) -> Callable[..., T]:
    """Makes a function of scalars, or of the shapes in `signature`, broadcast over arrays."""
    return jnp.vectorize(pyfunc, excluded=frozenset(excluded or ()), signature=signature)


@op
def round(x: Tensor, decimals: int = 0) -> Tensor:
    """Rounds, with halves going to even."""
    if decimals >= 0 or not jnp.issubdtype(x.dtype, jnp.integer):
        return jnp.round(x, decimals)
    units, rest = jnp.divmod(x, unit := 10**-decimals)
    return unit * (units + (rest + units % 2 > unit // 2))


name_operations(globals())
