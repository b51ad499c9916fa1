include "rmltfl.pyx"
