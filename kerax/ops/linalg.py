"""Linear algebra on the last two axes."""

import jax
import jax.numpy as jnp

from kerax.ops._define import floats, hashable, name_operations, op, unary_float
from kerax.ops._derivatives import jvp
from kerax.support.types import Tensor

__all__ = [
    "cholesky", "cholesky_inverse", "det", "eig", "eigh", "inv", "jvp", "lstsq", "lu_factor",
    "matrix_power", "matrix_rank", "norm", "pinv", "qr", "solve", "solve_triangular", "svd",
]  # fmt: skip

det = unary_float(jnp.linalg.det, "The determinant.")
inv = unary_float(jnp.linalg.inv, "The inverse.")
eig = unary_float(lambda x: tuple(jnp.linalg.eig(x)), "Eigenvalues and eigenvectors.")
eigh = unary_float(lambda x: tuple(jnp.linalg.eigh(x)), "`eig` for a symmetric matrix.")
lu_factor = unary_float(lambda x: jax.scipy.linalg.lu_factor(x), "Packed LU factors and pivots.")
matrix_power = op(lambda x, n: jnp.linalg.matrix_power(x, n), "`x` multiplied by itself n times.")
matrix_rank = op(
    lambda x, tol=None: (
        jnp.linalg.matrix_rank(x) if tol is None else (jnp.linalg.svdvals(x) > tol).sum(-1)
    ),
    "How many singular values exceed `tol`.",
)
pinv = op(lambda x, rcond=None: jnp.linalg.pinv(x, rcond), "The pseudo-inverse.")
solve = op(lambda a, b: jnp.linalg.solve(a, b), "The `x` for which `a @ x` is `b`.")
lstsq = op(lambda a, b, rcond=None: jnp.linalg.lstsq(a, b, rcond)[0], "`solve` by least squares.")
qr = op(lambda x, mode="reduced": tuple(jnp.linalg.qr(x, mode)), "Orthogonal and upper factors.")
solve_triangular = op(
    lambda a, b, lower=False: jax.scipy.linalg.solve_triangular(a, b, lower=lower),
    "`solve` for a triangular `a`.",
)
cholesky = op(
    lambda x, upper=False: jnp.linalg.cholesky(x, upper=upper),
    "The triangular factor of a positive definite matrix. Any other matrix gives NaN.",
)
norm = op(
    lambda x, ord=None, axis=None, keepdims=False: jnp.linalg.norm(
        floats(x), ord, hashable(axis), keepdims
    ),
    "The norm of vectors along one axis, or of matrices across two.",
)
svd = op(
    lambda x, full_matrices=True, compute_uv=True: jnp.linalg.svd(x, full_matrices, compute_uv),
    "The singular value decomposition `(u, s, vh)`, or only `s`.",
)


@op
def cholesky_inverse(x: Tensor, upper: bool = False) -> Tensor:
    """The inverse of the matrix whose Cholesky factor is `x`."""
    identity = jnp.broadcast_to(jnp.eye(x.shape[-1], dtype=x.dtype), x.shape)
    return jax.scipy.linalg.cho_solve((x, not upper), identity)


name_operations(globals())
