include "svm.pyx"
