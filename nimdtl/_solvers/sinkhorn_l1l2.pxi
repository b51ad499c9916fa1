# The `l1l2` penalty, on the transposed problem, so that each group is a run of columns in a row.

# Groups settle to the plan's own tolerance, within these bounds; in early passes, only roughly.
cdef double FINEST_GROUP_TOL = 5e-11, LOOSEST_GROUP_TOL = 1e-7, ROUGH_GROUP_TOL = 1e-2


cdef class GroupLasso(SemiDual):
    """Columns come sorted by class."""

    cdef double eta
    cdef Py_ssize_t n_classes
    cdef const Py_ssize_t* class_start
    # The row in hand.
    cdef Group* groups
    cdef double* exponent
    # What the last pass found, for each entry, and for each class and row.
    cdef double* bend
    cdef double* level
    cdef double* group_scale
    cdef double* bend_weight
    cdef double* last_potential
    cdef double last_reg, final_tol, group_tol, unsettled
    cdef bint only_follows
    cdef double* shift
    cdef double* row_weight
    cdef double* stiffness

    def __init__(
        self, a, b, cost, plan, max_iter, const Py_ssize_t[::1] class_start, double eta,
        double[:, ::1] bend, double tol,
    ):
        SemiDual.__init__(self, a, b, cost, plan, max_iter)
        self.arrays += [class_start, bend]
        self.class_start, self.n_classes = &class_start[0], class_start.shape[0] - 1
        self.eta, self.bend = eta, &bend[0, 0]
        self.final_tol = larger(FINEST_GROUP_TOL, smaller(tol, LOOSEST_GROUP_TOL))
        # A pass costs as much as ten of the Hessian's products, so steps are worth refining.
        self.needs_newton, self.roughness = True, 0.1
        cdef Py_ssize_t i, size = self.n_columns, n_groups = self.n_classes * self.n_rows
        self.level, self.group_scale = self.allocate(n_groups), self.allocate(n_groups)
        self.bend_weight, self.row_weight = self.allocate(n_groups), self.allocate(self.n_rows)
        self.stiffness, self.exponent = self.allocate(size), self.allocate(size)
        self.last_potential, self.shift = self.allocate(size), self.allocate(size)
        for i in range(self.n_rows):
            self.row_weight[i] = -1 / self.a[i]
        self.allocate_groups()

    cdef int allocate_groups(self) except -1:
        cdef Py_ssize_t c, padded
        cdef Group* group
        self.groups = <Group*>self.allocate(self.n_classes * sizeof(Group) // sizeof(double) + 1)
        for c in range(self.n_classes):
            group = self.groups + c
            group.size = self.class_start[c + 1] - self.class_start[c]
            group.padded = padded = (group.size + PAD - 1) // PAD * PAD
            group.w = self.allocate(6 * padded)
            fill(group.w, 0, 5 * padded)
            group.log_w, group.give = group.w + padded, group.w + 2 * padded
            group.bend, group.gap = group.w + 3 * padded, group.w + 4 * padded
            group.ones = group.w + 5 * padded
            fill(group.ones, 1, padded)
        return 0

    cdef int evaluate(self) except -1 nogil:
        """Far from the solution, the groups need not settle; what is left counts as error."""
        cdef double before = self.unsettled
        self.plan_pass()
        SemiDual.evaluate(self)
        self.noise += before + self.unsettled
        if self.unsettled > self.final_tol:
            self.error = larger(self.error, self.unsettled)
        return 0

    cdef void plan_pass(self) noexcept nogil:
        """Choose how far the groups settle. A tiny shift is followed well enough to first order."""
        cdef Py_ssize_t j, size = self.n_columns
        cdef double left = INFINITY, error = self.error
        self.group_tol = ROUGH_GROUP_TOL
        if self.last_reg == self.reg:
            self.group_tol = larger(self.final_tol, smaller(error * error, ROUGH_GROUP_TOL))
            for j in range(size):
                self.shift[j] = self.potential[j] - self.last_potential[j]
            left = self.unsettled + error_left(self.shift, size, self.eta / self.reg)
        self.only_follows = left < self.final_tol and not self.only_follows
        self.unsettled = left if self.only_follows else 0

    cdef void update_group(self, Py_ssize_t c, Py_ssize_t i) noexcept nogil:
        """Follow the potential's shift from the last pass, if there was one, and then solve."""
        cdef Group* group = self.groups + c
        cdef Py_ssize_t k = c * self.n_rows + i, first = self.class_start[c]
        cdef double* bend = self.bend + i * self.n_columns + first
        cdef double unsettled
        group.level = -INFINITY
        if self.last_reg == self.reg:
            group.level = self.level[k]
            group.total_bend = self.group_scale[k] / self.bend_weight[k]
            follow_shift(group, self.plan + i * self.n_columns + first, self.group_scale[k], bend,
                         self.shift + first)
        if not self.only_follows:
            unsettled = solve_group(group, self.exponent + first, self.group_tol)
            if unsettled < self.group_tol:
                self.unsettled += self.a[i] * unsettled / self.n_classes
            memcpy(bend, group.bend, sizeof(double) * group.size)
        group.total = dot(group.w, group.ones, group.padded)

    cdef int compute_row(self, Py_ssize_t i) except -1 nogil:
        cdef Py_ssize_t c, k, first, offset
        cdef Group* group
        cdef double least = INFINITY, total = 0
        if not self.only_follows:
            self.log_kernel(i, self.potential, self.exponent)
        for c in range(self.n_classes):
            self.update_group(c, i)
            least = smaller(least, self.groups[c].level)
        for c in range(self.n_classes):
            group, k = self.groups + c, c * self.n_rows + i
            self.level[k], self.group_scale[k] = group.level, floored_exp(least - group.level)
            total += self.group_scale[k] * group.total
        self.value += self.a[i] * (log(total) - least)
        for c in range(self.n_classes):
            group, k, first = self.groups + c, c * self.n_rows + i, self.class_start[c]
            self.group_scale[k] *= self.a[i] / total
            self.bend_weight[k] = self.group_scale[k] / group.total_bend
            offset = i * self.n_columns + first
            store_entries(group, self.group_scale[k], self.plan + offset, self.bend + offset,
                          self.marginal + first, self.stiffness + first)
        return poll_interrupt(&self.work, 100.0 * self.n_columns)

    cdef int compute(self) except -1 nogil:
        cdef Py_ssize_t c, i, size = self.n_columns
        cdef Group* group
        for c in range(self.n_classes):
            group = self.groups + c
            group.strength = self.eta / self.reg
            group.even = group.strength / sqrt(group.size)
            group.log_strength, group.log_even = log(group.strength), log(group.even)
        fill(self.marginal, 0, size)
        fill(self.stiffness, 0, size)
        self.value = 0
        for i in range(self.n_rows):
            self.compute_row(i)
        self.last_reg = self.reg
        memcpy(self.last_potential, self.potential, sizeof(double) * size)
        return 0

    cdef void linearise(self, double negligible) noexcept nogil:
        cdef Py_ssize_t j
        for j in range(self.n_columns):
            self.diagonal[j] = self.marginal[j] - self.stiffness[j]

    cdef void curvature(self, const double* direction, double* out) noexcept nogil:
        """The entropic Hessian, less each group's resistance to a change of its shape."""
        cdef Py_ssize_t c, j, k, first, size = self.n_columns
        for j in range(size):
            out[j] = (self.marginal[j] - self.stiffness[j]) * direction[j]
        # Each product starts on what the last one left in the cache.
        for k in range(self.n_classes + 1):
            c = self.n_classes - k if self.upwards else k
            if c == self.n_classes:
                sweep(self.plan, self.n_rows, size, size, direction, self.row_weight, NULL, out,
                      self.upwards)
                continue
            first = self.class_start[c]
            sweep(self.bend + first, self.n_rows, self.groups[c].size, size, direction + first,
                  self.bend_weight + c * self.n_rows, NULL, out + first, self.upwards)
