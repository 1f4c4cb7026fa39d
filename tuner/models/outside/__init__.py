"""Estimators with scikit-learn's interface, as model families."""
