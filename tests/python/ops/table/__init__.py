"""One row for each op, in one file for each family."""

from ops.table import (
    activation,
    along,
    arrange,
    assemble,
    attention,
    complex_numbers,
    contraction,
    conv,
    creation,
    distance,
    elementwise,
    fft,
    images,
    index,
    linalg,
    loss,
    matmul,
    norm,
    pointwise,
    pool,
    reduce,
    sampling,
    scatter,
    statistics,
    view,
    volumes,
)

FAMILIES = (pointwise, activation, reduce, along, view, assemble, index, creation, sampling)
FAMILIES += (matmul, conv, pool, norm, attention, loss)
FAMILIES += (elementwise, statistics, scatter, arrange, contraction, linalg, complex_numbers, fft)
FAMILIES += (images, volumes, distance)
OPS = [op for family in FAMILIES for op in family.OPS]
