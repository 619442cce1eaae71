"""One row for each op, in one file for each family."""

from ops.table import (
    activation,
    along,
    assemble,
    attention,
    conv,
    creation,
    index,
    loss,
    matmul,
    norm,
    pointwise,
    pool,
    reduce,
    sampling,
    view,
)

FAMILIES = (pointwise, activation, reduce, along, view, assemble, index, creation, sampling)
FAMILIES += (matmul, conv, pool, norm, attention, loss)
OPS = [op for family in FAMILIES for op in family.OPS]
