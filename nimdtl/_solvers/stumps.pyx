"""The best decision stump under each of several weightings of the same rows.

A stump's edge is half of (weight right - weight wrong), and follows from a running sum along its
feature. One pass in single precision bounds every feature's edge under eight weightings at once.
Only the few features whose bound reaches the best edge are then summed in double precision.
"""

from libc.float cimport FLT_EPSILON
from libc.math cimport fabs, fabsf

from nimdtl._solvers.interrupt cimport poll_interrupt

import numpy as np

cdef enum:
    LANES = 8
    RUN = 8


cdef struct Stump:
    # It splits between two rows' values.
    double edge
    int feature
    int below
    int above


cdef inline void advance(
    const int* order, int n_rows, const float* lanes, float* edges, float* largest
) noexcept nogil:
    # The loop over lanes vectorises only as the outer one, around a short run of rows.
    cdef int i, k
    cdef float edge, most
    for k in range(LANES):
        edge, most = edges[k], largest[k]
        for i in range(n_rows):
            edge -= lanes[LANES * <Py_ssize_t>order[i] + k]
            most = most if most > fabsf(edge) else fabsf(edge)
        edges[k], largest[k] = edge, most


cdef void bound_edges(
    const int* order, int n_rows, const float* lanes, const float* halves, float* bounds
) noexcept nogil:
    """One feature's largest absolute edge in each lane, as if every place could be split."""
    cdef int k
    cdef float[LANES] edges, largest
    for k in range(LANES):
        edges[k], largest[k] = halves[k], 0
    # The second test never fails. Without it GCC merges pairs of runs and does not vectorise them.
    while n_rows >= RUN and order[0] >= 0:
        advance(order, RUN, lanes, edges, largest)
        order += RUN
        n_rows -= RUN
    advance(order, n_rows, lanes, edges, largest)
    for k in range(LANES):
        bounds[k] = largest[k]


cdef void improve(
    Stump* best, int feature, const int* order, const double* column, int n_rows,
    const double* pulls, const unsigned char* used, double half,
) noexcept nogil:
    """Try every split of one feature. The first feature and split win a tie."""
    cdef int i, below = -1
    cdef double edge, total = 0
    for i in range(n_rows):
        if not used[order[i]]:
            continue
        edge = half - total
        if fabs(edge) >= fabs(best.edge) and below >= 0 and column[order[i]] > column[below]:
            if fabs(edge) > fabs(best.edge) or not 0 <= best.feature <= feature:
                best[0] = Stump(edge, feature, below, order[i])
        total += pulls[order[i]]
        below = order[i]


def best_stumps(
    const int[:, ::1] order,
    const double[:, ::1] columns,
    const double[:, ::1] pulls,
    const unsigned char[:, ::1] used,
    const double[::1] halves,
):
    """For each weighting, the best stump's feature, threshold and edge.

    `order` sorts each row of `columns`. A row of `pulls` is signs times weights that
    sum to 1 and are 0 where not `used`; `halves` holds half its sum. The edge is that of saying +1
    above the threshold. The feature is -1 where none can be split.
    """
    cdef int n_features = order.shape[0], n_rows = order.shape[1], n_weightings = pulls.shape[0]
    cdef int i, j, k, lane, top
    cdef double work = 0, rounding = (n_rows + 1) * FLT_EPSILON
    cdef float[:, ::1] lanes = np.zeros((n_rows, LANES), np.float32)
    cdef float[:, ::1] bounds = np.empty((n_features, LANES), np.float32)
    cdef float[LANES] starts = np.zeros(LANES)
    cdef Stump best
    stumps = []
    for k in range(n_weightings):
        lane = k % LANES
        with nogil:
            if not lane:
                for j in range(min(LANES, n_weightings - k)):
                    starts[j] = <float>halves[k + j]
                    for i in range(n_rows):
                        lanes[i, j] = <float>pulls[k + j, i]
                for j in range(n_features):
                    bound_edges(&order[j, 0], n_rows, &lanes[0, 0], starts, &bounds[j, 0])
                    poll_interrupt(&work, <double>LANES * n_rows)
            top = 0
            for j in range(n_features):
                if bounds[j, lane] > bounds[top, lane]:
                    top = j
            best = Stump(0, -1, 0, 0)
            for i in range(n_features):
                j = (top + i) % n_features
                if bounds[j, lane] + rounding >= fabs(best.edge):
                    improve(&best, j, &order[j, 0], &columns[j, 0], n_rows,
                            &pulls[k, 0], &used[k, 0], halves[k])
                    poll_interrupt(&work, 4.0 * n_rows)
        j = max(best.feature, 0)
        threshold = (columns[j, best.below] + columns[j, best.above]) / 2
        stumps.append((best.feature, threshold, best.edge))
    return stumps
