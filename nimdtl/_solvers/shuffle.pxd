from libc.stdint cimport uint64_t


cdef inline void shuffle(int* order, int size, uint64_t* random) noexcept nogil:
    """Coordinate descent in a fixed order is far slower where the features share a factor."""
    cdef int i, j
    cdef uint64_t state = random[0]
    for i in range(1, size):
        state = state * 6364136223846793005ULL + 1442695040888963407ULL
        j = ((state >> 32) * (i + 1)) >> 32
        order[i], order[j] = order[j], order[i]
    random[0] = state
