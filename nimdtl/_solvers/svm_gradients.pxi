# The last digits without a factor, for a large kernel matrix with most rows free. Conjugate
# gradients in single precision solve for a correction, and the residual is renewed in double.

from scipy.linalg.cython_blas cimport ssymv

# Each correction cuts the residual to this share.
cdef double CORRECTION_GAIN = 1e-4
# It may take this share of the moving rows across their bounds.
cdef double MOST_CROSSING = 0.01
cdef enum:
    # Fewer iterations than this would not finish.
    LEAST_BUDGET = 60


@cython.final
cdef class _Gradients:
    cdef _Dual dual
    cdef _Descent descent
    cdef int n_moving
    cdef float[::1] moving, correction, residual, search, image

    def __init__(self, _Descent descent):
        self.dual, self.descent = descent.dual, descent
        vectors = np.empty((5, self.dual.n_rows), np.float32)
        self.moving, self.correction, self.residual, self.search, self.image = vectors

    cdef int budget(self) noexcept nogil:
        """How many iterations cost less than the factor would; 0 if too few."""
        cdef double size = self.descent.n_inside
        cdef int budget = <int>(size / 6 * (size / self.dual.n_rows) ** 2)
        return budget if budget >= LEAST_BUDGET else 0

    cdef void choose_rows(self) noexcept nogil:
        """Those between their bounds, or wanting to be."""
        cdef int i, n_inside = 0
        cdef double pull, intercept = 0
        for i in range(self.dual.n_rows):
            if self.dual.is_inside(i):
                intercept += self.dual.targets[i] - self.dual.values[i]
                n_inside += 1
        intercept /= n_inside
        self.n_moving = 0
        for i in range(self.dual.n_rows):
            pull = self.dual.targets[i] - self.dual.values[i] - intercept
            self.moving[i] = self.dual.is_inside(i) or (
                self.dual.can_rise(i) if pull > 0 else self.dual.can_fall(i)
            )
            self.residual[i], self.correction[i], self.search[i] = pull, 0, 0
            self.n_moving += <int>self.moving[i]

    cdef float project(self) noexcept nogil:
        """Keep the residual to the moving rows and to a sum of 0. Returns its squared norm."""
        cdef int i, n = self.dual.n_rows
        cdef float mean = sdot(&n, &self.residual[0], &ONE, &self.moving[0], &ONE) / self.n_moving
        for i in range(n):
            self.residual[i] = (self.residual[i] - mean) * self.moving[i]
        return sdot(&n, &self.residual[0], &ONE, &self.residual[0], &ONE)

    cdef int correct(self, int budget, double tol) except -1 nogil:
        """Make one correction. Returns what is left of the budget, or 0 if it gives up."""
        cdef int i, n = self.dual.n_rows, crossing = 0
        cdef float step, size, before = INFINITY, unit = 1, zero = 0
        cdef double goal, moved, pace, allowed
        self.choose_rows()
        size = self.project()
        goal = max(CORRECTION_GAIN * CORRECTION_GAIN * size, (tol / 20) ** 2 * self.n_moving)
        goal = min(goal, size / 100)
        # It gives up as soon as it falls behind the pace that would take half the budget.
        allowed, pace = 100 * size, (goal / size / 100) ** (2.0 / budget)
        while not size < goal:
            budget, allowed = budget - 1, allowed * pace
            for i in range(n):
                self.search[i] = self.residual[i] + size / before * self.search[i]
            ssymv("L", &n, &unit, self.descent.rows, &self.descent.stride, &self.search[0], &ONE,
                  &zero, &self.image[0], &ONE)
            poll_interrupt(&self.dual.work, <double>n * n)
            step = size / sdot(&n, &self.search[0], &ONE, &self.image[0], &ONE)
            if not (budget > 0 and size < allowed and 0 < step < INFINITY):
                return 0
            for i in range(n):
                self.correction[i] += step * self.search[i]
                self.residual[i] -= step * self.image[i]
            before, size = size, self.project()
        for i in range(n):
            moved = self.dual.beta[i] + self.correction[i]
            crossing += not self.dual.lower[i] <= moved <= self.dual.upper[i]
        if crossing > MOST_CROSSING * self.n_moving:
            return 0
        for i in range(n):
            self.dual.add(i, self.correction[i])
        self.dual.balance()
        return budget
