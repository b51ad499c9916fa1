from nimdtl._solvers.svm import *  # noqa: F403
