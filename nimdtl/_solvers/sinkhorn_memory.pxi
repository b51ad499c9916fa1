# The Hessian changes little between Newton's last steps, so the products that conjugate gradients
# made for one step precondition the next, by the limited-memory BFGS formula.

cdef enum:
    MEMORY_DEPTH = 16


cdef struct Memory:
    Py_ssize_t size, count
    double* directions
    double* products
    double inverse_curvature[MEMORY_DEPTH]


cdef inline void remember(
    Memory* memory, const double* direction, const double* product, double curvature
) noexcept nogil:
    cdef Py_ssize_t k = memory.count, size = memory.size
    if k < MEMORY_DEPTH:
        memcpy(memory.directions + k * size, direction, sizeof(double) * size)
        memcpy(memory.products + k * size, product, sizeof(double) * size)
        memory.inverse_curvature[k], memory.count = 1 / curvature, k + 1


cdef inline void precondition(
    const Memory* memory, Py_ssize_t count, const double* inverse_diagonal, double* x
) noexcept nogil:
    """Roughly solve for x in place, from the diagonal and the first `count` products."""
    cdef Py_ssize_t j, k, size = memory.size
    cdef double mix[MEMORY_DEPTH]
    for k in range(count - 1, -1, -1):
        mix[k] = dot(memory.directions + k * size, x, size) * memory.inverse_curvature[k]
        add_scaled(x, -mix[k], memory.products + k * size, size)
    for j in range(size):
        x[j] *= inverse_diagonal[j]
    for k in range(count):
        mix[k] -= dot(memory.products + k * size, x, size) * memory.inverse_curvature[k]
        add_scaled(x, mix[k], memory.directions + k * size, size)
