# Loops that the compiler vectorises. It may not reorder a sum, so sums are kept in LANES parts.

from cython cimport floating
from libc.math cimport INFINITY
from libc.stdint cimport uint64_t
from libc.string cimport memcpy

cdef extern from *:
    # A loop over many arrays is vectorised only if those that it writes overlap no other.
    ctypedef double* unshared "double* __restrict"

cdef enum:
    LANES = 4
    BLOCK = 4

# Keeps every kernel entry positive, and its square clear of the slow subnormal numbers.
# It is a variable, or the compiler would work out exp(LOG_FLOOR) and branch to that.
cdef double LOG_FLOOR = -150


cdef inline double larger(double a, double b) noexcept nogil:
    return a if a > b else b


cdef inline double smaller(double a, double b) noexcept nogil:
    return a if a < b else b


cdef inline double floored_exp(double x) noexcept nogil:
    """exp(max(x, LOG_FLOOR)) to 3e-14, without a branch or a call, for x below 700."""
    cdef double rounder = 6755399441055744.0  # 1.5 * 2^52
    cdef double rounded, r, r2, r4, low, middle, high, result
    cdef uint64_t power, bits
    x = larger(x, LOG_FLOOR)
    rounded = x * 1.4426950408889634 + rounder
    r = x - (rounded - rounder) * 0.6931471805599453
    r2 = r * r
    r4 = r2 * r2
    # The least-squares polynomial at Chebyshev's nodes for |r| < log(2) / 2, in short chains.
    low = 1 + r * 1.0000000000000067 + r2 * (0.49999999999587924 + r * 0.16666666666554303)
    middle = 0.04166666699590201 + r * 0.008333333385702748 + r2 * (
        0.0013888806694357287 + r * 0.00019841170226646184
    )
    high = 2.4882634374085902e-05 + r * 2.7640198843428313e-06
    result = low + r4 * (middle + r4 * high)
    memcpy(&power, &rounded, 8)
    memcpy(&bits, &result, 8)
    bits += power << 52
    memcpy(&result, &bits, 8)
    return result


cdef inline double quick_log(double x) noexcept nogil:
    """log(x) to 1e-15, without a branch or a call, for a positive normal number."""
    cdef double power, s, s2, s4, even, odd
    cdef uint64_t bits, exponent
    memcpy(&bits, &x, 8)
    # The power of two that leaves a factor between the roots of 1/2 and of 2.
    exponent = (bits + 0x00095F619980C433ULL) >> 52
    bits -= (exponent - 1023) << 52
    exponent |= 0x4330000000000000ULL
    memcpy(&x, &bits, 8)
    memcpy(&power, &exponent, 8)
    s = (x - 1) / (x + 1)
    s2 = s * s
    s4 = s2 * s2
    even = 2 + s4 * (2 / 5.0 + s4 * (2 / 9.0 + s4 * (2 / 13.0 + s4 * (2 / 17.0))))
    odd = 2 / 3.0 + s4 * (2 / 7.0 + s4 * (2 / 11.0 + s4 * (2 / 15.0)))
    return s * (even + s2 * odd) + (power - (4503599627370496.0 + 1023)) * 0.6931471805599453


cdef inline void log_ratios(
    const double* top, const double* bottom, double* out, Py_ssize_t size
) noexcept nogil:
    cdef Py_ssize_t j
    for j in range(size):
        out[j] = quick_log(top[j] / bottom[j])


cdef inline double dot(const floating* x, const floating* y, Py_ssize_t size) noexcept nogil:
    cdef floating parts[4 * LANES]
    cdef floating folded[LANES]
    cdef double total = 0
    cdef Py_ssize_t j = 0, k
    for k in range(4 * LANES):
        parts[k] = 0
    while j + 4 * LANES <= size:
        for k in range(4 * LANES):
            parts[k] += x[j + k] * y[j + k]
        j += 4 * LANES
    for k in range(LANES):
        folded[k] = parts[k] + parts[k + LANES] + (parts[k + 2 * LANES] + parts[k + 3 * LANES])
    for k in range(j, size):
        total += x[k] * y[k]
    return total + (folded[0] + folded[2]) + (folded[1] + folded[3])


cdef inline double extreme(const double* x, double sign, Py_ssize_t size) noexcept nogil:
    cdef double parts[8 * LANES]
    cdef double folded[2 * LANES]
    cdef double best = -INFINITY
    cdef Py_ssize_t j = 0, k
    for k in range(8 * LANES):
        parts[k] = -INFINITY
    while j + 8 * LANES <= size:
        for k in range(8 * LANES):
            parts[k] = larger(parts[k], sign * x[j + k])
        j += 8 * LANES
    for k in range(j, size):
        best = larger(best, sign * x[k])
    for k in range(2 * LANES):
        folded[k] = larger(larger(parts[k], parts[k + 8]), larger(parts[k + 16], parts[k + 24]))
    for k in range(2 * LANES):
        best = larger(best, folded[k])
    return best


cdef inline double largest(const double* x, Py_ssize_t size) noexcept nogil:
    return extreme(x, 1, size)


cdef inline double smallest(const double* x, Py_ssize_t size) noexcept nogil:
    return -extreme(x, -1, size)


cdef inline void add_scaled(
    floating* out, floating factor, const floating* x, Py_ssize_t size
) noexcept nogil:
    cdef Py_ssize_t j
    for j in range(size):
        out[j] += factor * x[j]


cdef inline void fill(double* out, double value, Py_ssize_t size) noexcept nogil:
    cdef Py_ssize_t j
    for j in range(size):
        out[j] = value


cdef inline floating fold(const floating* s) noexcept nogil:
    return ((s[0] + s[4]) + (s[2] + s[6])) + ((s[1] + s[5]) + (s[3] + s[7]))


cdef inline void add_then_dot(
    const floating* done, const floating* rows, Py_ssize_t stride, Py_ssize_t size,
    const floating* vector, floating* factor, floating* out,
) noexcept nogil:
    """out += doneᵀ factor, then factor = rows vector, for two blocks of rows.

    In one loop, the work on the cached block hides the wait for the new one.
    """
    # One array for each row, or the compiler would keep the sums in memory.
    cdef floating s0[2 * LANES]
    cdef floating s1[2 * LANES]
    cdef floating s2[2 * LANES]
    cdef floating s3[2 * LANES]
    cdef floating added[2 * LANES]
    cdef floating f0 = factor[0], f1 = factor[1], f2 = factor[2], f3 = factor[3]
    cdef Py_ssize_t i, j = 0, k
    for k in range(2 * LANES):
        s0[k] = s1[k] = s2[k] = s3[k] = 0
    while j + 2 * LANES <= size:
        for k in range(2 * LANES):
            s0[k] += rows[j + k] * vector[j + k]
            s1[k] += rows[stride + j + k] * vector[j + k]
            s2[k] += rows[2 * stride + j + k] * vector[j + k]
            s3[k] += rows[3 * stride + j + k] * vector[j + k]
            added[k] = (
                out[j + k] + f0 * done[j + k] + f1 * done[stride + j + k]
                + f2 * done[2 * stride + j + k] + f3 * done[3 * stride + j + k]
            )
        for k in range(2 * LANES):
            out[j + k] = added[k]
        j += 2 * LANES
    for i in range(BLOCK):
        add_scaled(out + j, factor[i], done + i * stride + j, size - j)
    factor[0], factor[1], factor[2], factor[3] = fold(s0), fold(s1), fold(s2), fold(s3)
    for i in range(BLOCK):
        for k in range(j, size):
            factor[i] += rows[i * stride + k] * vector[k]


cdef inline double weigh(
    double product, const double* weight, double* ratio, Py_ssize_t i
) noexcept nogil:
    if ratio == NULL:
        return weight[i] * product
    ratio[i] = weight[i] / product
    return ratio[i]


cdef void sweep(
    const floating* matrix, Py_ssize_t n_rows, Py_ssize_t size, Py_ssize_t stride,
    const floating* vector, const double* weight, double* ratio, floating* out, bint upwards,
) noexcept nogil:
    """out += matrixᵀ (weight * (matrix vector)), reading the matrix from memory once.

    Given `ratio`, it divides by (matrix vector) in place of multiplying, and keeps the quotients.
    Sweeps that go down and `upwards` in turn start on rows that are still in the cache.
    """
    cdef Py_ssize_t block, i, k, n_blocks = n_rows // BLOCK
    cdef floating factor[BLOCK]
    cdef const floating* done = matrix
    for k in range(BLOCK):
        factor[k] = 0
    for block in range(n_blocks):
        i = BLOCK * (n_blocks - 1 - block if upwards else block)
        add_then_dot(done, matrix + i * stride, stride, size, vector, factor, out)
        done = matrix + i * stride
        for k in range(BLOCK):
            factor[k] = weigh(factor[k], weight, ratio, i + k)
    for k in range(BLOCK if n_blocks else 0):
        add_scaled(out, factor[k], done + k * stride, size)
    for i in range(BLOCK * n_blocks, n_rows):
        done = matrix + i * stride
        add_scaled(out, <floating>weigh(dot(done, vector, size), weight, ratio, i), done, size)
