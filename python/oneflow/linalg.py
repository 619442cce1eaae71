"""Linear algebra. Leading dimensions are batches, and every function has gradients."""

from oneflow import _C

LinAlgError = _C._LinAlgError
cholesky = _C.linalg_cholesky
cholesky_ex = _C.linalg_cholesky_ex
cond = _C.linalg_cond
cross = _C.linalg_cross
det = _C.linalg_det
diagonal = _C.linalg_diagonal
eig = _C.linalg_eig
eigh = _C.linalg_eigh
eigvals = _C.linalg_eigvals
eigvalsh = _C.linalg_eigvalsh
inv = _C.linalg_inv
inv_ex = _C.linalg_inv_ex
lstsq = _C.linalg_lstsq
lu = _C.linalg_lu
lu_factor = _C.linalg_lu_factor
lu_solve = _C.linalg_lu_solve
matmul = _C.matmul
matrix_exp = _C.linalg_matrix_exp
matrix_norm = _C.linalg_matrix_norm
matrix_power = _C.linalg_matrix_power
matrix_rank = _C.linalg_matrix_rank
multi_dot = _C.linalg_multi_dot
norm = _C.linalg_norm
pinv = _C.linalg_pinv
qr = _C.linalg_qr
slogdet = _C.linalg_slogdet
solve = _C.linalg_solve
solve_ex = _C.linalg_solve_ex
solve_triangular = _C.linalg_solve_triangular
svd = _C.linalg_svd
svdvals = _C.linalg_svdvals
vecdot = _C.linalg_vecdot
vector_norm = _C.linalg_vector_norm
