# The problem and a feasible point of it.

from scipy.linalg.cython_blas cimport daxpy, ddot, dgemv

cdef int ONE = 1
cdef double UNIT = 1, ZERO = 0
# A value that is this close to a bound, beside the terms that made it, is on the bound.
cdef double ROUNDING = 1e-13


cdef class _Dual:
    cdef const double[:, ::1] rows
    cdef const double* targets
    cdef double* beta
    cdef bint precomputed
    cdef int n_rows, width
    cdef double intercept, work
    # On sum(beta) = 0, adding `shift` to all of K changes nothing but makes the factor regular.
    cdef double shift
    cdef double[::1] lower, upper, diagonal
    # `weights` is X' beta, for features, and `values` is K beta. Moves since beta was `priced`
    # are left for `synchronise` to add.
    cdef double[::1] weights, values, priced

    def __init__(self, const double[:, ::1] rows, bint precomputed):
        cdef int i, n = rows.shape[0]
        self.rows, self.precomputed = rows, precomputed
        self.n_rows, self.width = n, rows.shape[1]
        self.lower, self.upper, self.diagonal, self.values, self.priced = np.zeros((5, n))
        self.weights = np.empty(self.width)
        for i in range(n):
            self.diagonal[i] = rows[i, i] if precomputed else self.dot(i, self.row(i))
            self.shift += self.diagonal[i] / n
        if self.shift <= 0:
            self.shift = 1

    @cython.final
    cdef inline double* row(self, int i) noexcept nogil:
        return <double*>&self.rows[i, 0]

    @cython.final
    cdef inline double dot(self, int i, double* vector) noexcept nogil:
        return ddot(&self.width, self.row(i), &ONE, vector, &ONE)

    @cython.final
    cdef inline bint can_rise(self, int i) noexcept nogil:
        return self.beta[i] < self.upper[i]

    @cython.final
    cdef inline bint can_fall(self, int i) noexcept nogil:
        return self.beta[i] > self.lower[i]

    @cython.final
    cdef inline bint is_inside(self, int i) noexcept nogil:
        return self.can_rise(i) & self.can_fall(i)

    @cython.final
    cdef inline void add(self, int i, double change) noexcept nogil:
        cdef double value = self.beta[i] + change
        cdef double slack = ROUNDING * (fabs(self.beta[i]) + fabs(change))
        if value + slack >= self.upper[i]:
            value = self.upper[i]
        elif value - slack <= self.lower[i]:
            value = self.lower[i]
        self.beta[i] = value

    @cython.final
    cdef inline double slope(self, int i) noexcept nogil:
        """How far the row's score is above its target."""
        cdef double value = self.dot(i, self.beta if self.precomputed else &self.weights[0])
        return value + self.intercept - self.targets[i]

    cdef double* product(self) noexcept nogil:
        """The rows summed with beta as their weights."""
        return &self.values[0] if self.precomputed else &self.weights[0]

    cdef void synchronise(self) noexcept nogil:
        """Add to the product what beta has moved since it was `priced`."""
        cdef int i
        cdef double change
        cdef double* product = self.product()
        for i in range(self.n_rows):
            change = self.beta[i] - self.priced[i]
            if change:
                daxpy(&self.width, &change, self.row(i), &ONE, product, &ONE)
                self.priced[i] = self.beta[i]

    cdef void recompute(self) noexcept nogil:
        """The product afresh, without the rounding of its updates."""
        memset(self.product(), 0, sizeof(double) * self.width)
        memset(&self.priced[0], 0, sizeof(double) * self.n_rows)
        self.synchronise()

    cdef double objective(self) noexcept nogil:
        cdef double* product = self.product()
        return (
            ddot(&self.width, product, &ONE, self.beta if self.precomputed else product, &ONE) / 2
            - ddot(&self.n_rows, self.beta, &ONE, <double*>self.targets, &ONE)
        )

    cdef void balance(self) noexcept nogil:
        """Make beta sum to 0 by shrinking rows of the heavier side, first those between bounds."""
        cdef int i, at_bounds
        cdef double before, excess = 0
        for i in range(self.n_rows):
            excess += self.beta[i]
        for at_bounds in range(2):
            for i in range(self.n_rows):
                before = self.beta[i]
                if before * excess > 0 and (at_bounds or self.is_inside(i)):
                    self.add(i, -excess)
                    if self.beta[i]:
                        return
                    excess -= before

    cdef void begin(self, const double* start, double scale) noexcept nogil:
        """Go to a feasible point near `start` times `scale`."""
        cdef int i
        for i in range(self.n_rows):
            self.beta[i] = 0
            self.add(i, start[i] * scale)
        self.balance()
        self.recompute()

    cdef void centre_intercept(self) noexcept nogil:
        """The middle of the optimal intercepts, which are many if every row is on a bound."""
        cdef int i
        cdef double wanted, least = -INFINITY, most = INFINITY, slack = 0, excess = 0
        for i in range(self.n_rows):
            slack += ROUNDING * fabs(self.beta[i])
            excess += self.beta[i]
        # Rounding in the sum holds one row that far off its bound.
        slack += 2 * fabs(excess)
        for i in range(self.n_rows):
            wanted = self.targets[i] - self.values[i]
            least = max(least, wanted if self.beta[i] + slack < self.upper[i] else least)
            most = min(most, wanted if self.beta[i] - slack > self.lower[i] else most)
        if isfinite(least + most):
            self.intercept = (least + most) / 2
