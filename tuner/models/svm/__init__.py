"""The SVM engine: libsvm's C-SVC problem, solved in numba with work shared along C."""
