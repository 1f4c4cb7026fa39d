"""TunerSearchCV: scikit-learn's search interface on our strategies and engine."""
