"""Accelerated proximal gradient for rMLTFL, on Gram matrices.

It minimises tr(R A R') + alpha_features Σ ‖P[:, feature]‖ + alpha_tasks Σ ‖Q[task]‖, where
R = Y - X (P + Q)' and A = I + alpha_similarity × the Laplacian of the star around task 0.
"""

import numpy as np

from libc.math cimport INFINITY, sqrt
from libc.string cimport memcpy
from scipy.linalg.cython_blas cimport ddot, dgemm
from scipy.linalg.cython_lapack cimport dposv

from nimdtl._solvers.interrupt cimport poll_interrupt

cdef enum:
    ITERATIONS_PER_GAP = 5
    BRAKE_STEPS = 200
    # BLAS multiplies a block of this size where it lies, and would first copy a larger one.
    BLOCK_ENTRIES = 32768


cdef class Problem:
    """X'X, Y'X (tasks by features) and Y'Y, with X'X's leading eigenvector `factor`.

    Regions share a factor so strong that steps short enough for it would crawl everywhere else.
    So X'X is bounded by `bulk` × I + `excess` × factor factor'.
    """

    cdef const double[:, ::1] gram, cross, label_gram
    cdef double bulk, excess, step, stiffness, work
    cdef double alpha_features, alpha_tasks, alpha_similarity
    cdef const double[::1] factor
    cdef int n_tasks, n_features
    # Each pair is P then Q.
    cdef double[:, :, ::1] current, ahead, proposed
    cdef double[:, ::1] weights, correlation, pull, pull_ahead, jacobian
    cdef double[::1] norms, task_share, brake, brake_step, mismatch

    def __init__(self, gram, cross, label_gram, factor, double bulk, double excess):
        self.gram, self.cross, self.label_gram = gram, cross, label_gram
        self.factor, self.bulk, self.excess = factor, bulk, excess
        self.n_tasks, self.n_features = cross.shape
        self.current, self.ahead, self.proposed = np.zeros((3, 2, *cross.shape))
        self.weights, self.correlation, self.pull, self.pull_ahead = np.zeros((4, *cross.shape))
        self.norms, self.jacobian = np.zeros(self.n_features), np.zeros((self.n_tasks,) * 2)
        self.task_share, self.brake, self.brake_step, self.mismatch = np.zeros((4, self.n_tasks))

    cdef void find_pull(self, const double* pair) noexcept nogil:
        """Set `weights` to P + Q, and `pull` to A R'X: minus half the smooth part's gradient."""
        cdef int t, j, count, first = 0, tasks = self.n_tasks, size = self.n_features
        cdef double minus = -1, unit = 1, gap, similarity = self.alpha_similarity
        cdef double* weights = &self.weights[0, 0]
        cdef double* correlation = &self.correlation[0, 0]
        cdef double* pull = &self.pull[0, 0]
        for j in range(tasks * size):
            weights[j] = pair[j] + pair[tasks * size + j]
        memcpy(correlation, &self.cross[0, 0], sizeof(double) * tasks * size)
        while first < size:
            count = min(size - first, BLOCK_ENTRIES // size + 1)
            dgemm("N", "N", &size, &tasks, &count, &minus, <double*>&self.gram[first, 0], &size,
                  weights + first, &size, &unit, correlation, &size)
            first += count
        memcpy(pull, correlation, sizeof(double) * size)
        for t in range(1, tasks):
            for j in range(size):
                gap = similarity * (correlation[t * size + j] - correlation[j])
                pull[t * size + j] = correlation[t * size + j] + gap
                pull[j] -= gap

    cdef void feature_norms(self, const double* matrix) noexcept nogil:
        cdef Py_ssize_t t, j, size = self.n_features
        cdef double* norms = &self.norms[0]
        for j in range(size):
            norms[j] = matrix[j] * matrix[j]
        for t in range(1, self.n_tasks):
            for j in range(size):
                norms[j] += matrix[t * size + j] * matrix[t * size + j]
        for j in range(size):
            norms[j] = sqrt(norms[j])

    cdef double label_energy(self) noexcept nogil:
        """tr(Y A Y'): the objective at zero."""
        cdef Py_ssize_t t
        cdef double total = self.label_gram[0, 0]
        for t in range(1, self.n_tasks):
            total += self.label_gram[t, t] + self.alpha_similarity * (
                self.label_gram[0, 0] - 2 * self.label_gram[0, t] + self.label_gram[t, t]
            )
        return total

    cdef double duality_gap(self) noexcept nogil:
        """Against the dual point 2 R A, scaled into the feasible set; as a share of the primal."""
        cdef Py_ssize_t t, j, size = self.n_features
        cdef double agreement = self.label_energy(), penalty = 0, scale = 1, loss, norm
        for t in range(self.n_tasks):
            for j in range(size):
                agreement -= self.weights[t, j] * self.cross[t, j] + self.alpha_similarity * (
                    (self.weights[t, j] - self.weights[0, j])
                    * (self.cross[t, j] - self.cross[0, j])
                )
        loss = agreement - inner(&self.weights[0, 0], &self.pull[0, 0], self.n_tasks * size)
        self.feature_norms(&self.current[0, 0, 0])
        for j in range(size):
            penalty += self.alpha_features * self.norms[j]
        self.feature_norms(&self.pull[0, 0])
        for j in range(size):
            if 2 * scale * self.norms[j] > self.alpha_features:
                scale = self.alpha_features / (2 * self.norms[j])
        for t in range(self.n_tasks if self.alpha_tasks < INFINITY else 0):
            penalty += self.alpha_tasks * length(&self.current[1, t, 0], size)
            norm = length(&self.pull[t, 0], size)
            if 2 * scale * norm > self.alpha_tasks:
                scale = self.alpha_tasks / (2 * norm)
        if loss + penalty <= 0:
            return 0
        return 1 - (2 * scale * agreement - scale * scale * loss) / (loss + penalty)

    cdef double shrink(self) noexcept nogil:
        """Step from `ahead` against `brake`, then shrink P's features and Q's tasks.

        Sets `mismatch`, which is zero for the right brake, and returns the step's squared length.
        """
        cdef Py_ssize_t t, j, size = self.n_features, half = self.n_tasks * size
        cdef const double* ahead = &self.ahead[0, 0, 0]
        cdef const double* factor = &self.factor[0]
        cdef double* P = &self.proposed[0, 0, 0]
        cdef double* Q = P + half
        cdef double* norms = &self.norms[0]
        cdef double* move = &self.correlation[0, 0]
        cdef double kept, brake, total = 0, step = self.step
        cdef double threshold = step * self.alpha_features
        for t in range(self.n_tasks):
            brake = self.brake[t]
            for j in range(size):
                move[j] = step * (2 * self.pull_ahead[t, j] - brake * factor[j])
            for j in range(size):
                P[t * size + j] = ahead[t * size + j] + move[j]
                Q[t * size + j] = ahead[half + t * size + j] + move[j]
        self.feature_norms(P)
        for j in range(size):
            norms[j] = share_left(norms[j], threshold)
        for t in range(self.n_tasks):
            kept = self.task_share[t] = share_left(
                length(Q + t * size, size), step * self.alpha_tasks
            )
            for j in range(size):
                P[t * size + j] *= norms[j]
                Q[t * size + j] *= kept
            for j in range(size):
                move[j] = P[t * size + j] - ahead[t * size + j] + (
                    Q[t * size + j] - ahead[half + t * size + j]
                )
            self.mismatch[t] = inner(move, factor, size) - self.brake[t] / self.stiffness
            total += inner(move, move, size)
        return total

    cdef void find_jacobian(self) noexcept nogil:
        """Minus the derivative of `mismatch` by `brake` at the last `shrink`: its lower half."""
        cdef int t, k, j, tasks = self.n_tasks, size = self.n_features
        cdef double kept, weight, square, diagonal = 0
        self.jacobian[:, :] = 0
        for j in range(size):
            kept = self.norms[j]
            if kept > 0:
                weight, square = self.step * self.factor[j] * self.factor[j], 1e-300
                diagonal += weight * kept
                for t in range(tasks):
                    square += self.proposed[0, t, j] * self.proposed[0, t, j]
                weight *= (1 - kept) / square
                for t in range(tasks):
                    for k in range(t + 1):
                        self.jacobian[t, k] += (
                            weight * self.proposed[0, t, j] * self.proposed[0, k, j]
                        )
        for t in range(tasks):
            self.jacobian[t, t] += diagonal + 1 / self.stiffness
            kept = self.task_share[t]
            if kept > 0:
                weight = inner(&self.proposed[1, t, 0], &self.factor[0], size) / (
                    length(&self.proposed[1, t, 0], size) + 1e-300
                )
                self.jacobian[t, t] += self.step * (kept + (1 - kept) * weight * weight)

    cdef double jacobian_along(self, const double* x) noexcept nogil:
        cdef int t
        cdef double total = 0
        for t in range(self.n_tasks):
            total += x[t] * (2 * inner(&self.jacobian[t, 0], x, t) + self.jacobian[t, t] * x[t])
        return total

    cdef void propose(self) noexcept nogil:
        """The proximal step in a metric that is stiff along the common factor alone.

        That is the plain step with a brake on the factor, one number for each task, which has to
        equal the stiffness times the move along it.
        """
        cdef int t, _, info, tasks = self.n_tasks, one = 1
        cdef double* mismatch = &self.mismatch[0]
        cdef double* direction = &self.brake_step[0]
        cdef double moved, slope = 0, slope_now, reach = 0, near = 0, past = INFINITY, change
        self.brake[:] = 0
        for _ in range(BRAKE_STEPS):
            moved = self.shrink()
            if self.step * self.stiffness * inner(mismatch, mismatch, tasks) <= 1e-3 * moved:
                return
            self.find_jacobian()
            slope_now = inner(mismatch, direction, tasks) if reach else 0
            if slope_now < -0.1 * slope or (slope_now > 0.1 * slope and past < INFINITY):
                # The mismatch bends sharply where a weight leaves zero, so bracket the root.
                near, past = (reach, past) if slope_now > 0 else (near, reach)
                change = slope_now / self.jacobian_along(direction)
                if not near < reach + change < past:
                    change = (near + past) / 2 - reach
                reach += change
            else:
                memcpy(direction, mismatch, sizeof(double) * tasks)
                dposv("U", &tasks, &one, &self.jacobian[0, 0], &tasks, direction, &tasks, &info)
                slope, near, past = inner(mismatch, direction, tasks), 0, INFINITY
                change = reach = 1
            for t in range(tasks):
                self.brake[t] += change * direction[t]

    cdef double advance(self, double momentum) noexcept nogil:
        """Accept the proposal and look ahead. Momentum that has led uphill starts again at 1."""
        cdef Py_ssize_t j, size = 2 * self.n_tasks * self.n_features
        cdef double* current = &self.current[0, 0, 0]
        cdef double* ahead = &self.ahead[0, 0, 0]
        cdef const double* proposed = &self.proposed[0, 0, 0]
        cdef double* pull = &self.pull[0, 0]
        cdef double* pull_ahead = &self.pull_ahead[0, 0]
        cdef double following, reach, uphill
        for j in range(size):
            ahead[j] -= proposed[j]
            current[j] = proposed[j] - current[j]
        uphill = inner(ahead, current, size) / self.step
        for j in range(2 * self.n_tasks):
            uphill -= self.brake[j % self.n_tasks] * inner(
                current + j * self.n_features, &self.factor[0], self.n_features
            )
        if uphill > 0:
            momentum = 1
        following = (1 + sqrt(1 + 4 * momentum * momentum)) / 2
        reach = (momentum - 1) / following
        for j in range(size):
            ahead[j] = proposed[j] + reach * current[j]
            current[j] = proposed[j]
        # The pull is affine in the weights, so it looks ahead without a product of its own.
        memcpy(pull_ahead, pull, sizeof(double) * size // 2)
        self.find_pull(current)
        for j in range(size // 2):
            pull_ahead[j] = pull[j] + reach * (pull[j] - pull_ahead[j])
        return following

    def solve(
        self, double alpha_features, double alpha_tasks, double alpha_similarity, double tol,
        long max_iter,
    ):
        """Start from the last solution. Returns P and Q stacked, the iterations, and the gap."""
        self.alpha_features, self.alpha_tasks = alpha_features, alpha_tasks
        self.alpha_similarity = alpha_similarity
        cdef double coupling = 1 + alpha_similarity * (self.n_tasks if self.n_tasks > 1 else 0)
        self.step, self.stiffness = 1 / (4 * coupling * self.bulk), 2 * coupling * self.excess
        cdef double gap, momentum = 1
        cdef long n_iter = 0
        if alpha_tasks == INFINITY:
            self.current[1, :, :] = 0
        self.ahead[:, :, :] = self.current
        with nogil:
            self.find_pull(&self.current[0, 0, 0])
            self.pull_ahead[:, :] = self.pull
            gap = self.duality_gap()
            while gap > tol and n_iter < max_iter:
                self.propose()
                momentum = self.advance(momentum)
                n_iter += 1
                if n_iter % ITERATIONS_PER_GAP == 0 or n_iter == max_iter:
                    gap = self.duality_gap()
                poll_interrupt(&self.work, 2.0 * self.n_features * self.n_features * self.n_tasks)
        return np.array(self.current), n_iter, gap


cdef inline double share_left(double norm, double threshold) noexcept nogil:
    return 1 - threshold / norm if norm > threshold else 0


cdef inline double inner(const double* x, const double* y, int size) noexcept nogil:
    cdef int one = 1
    return ddot(&size, <double*>x, &one, <double*>y, &one)


cdef inline double length(const double* x, int size) noexcept nogil:
    return sqrt(inner(x, x, size))
