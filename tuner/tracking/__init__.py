"""The only package that imports MLflow."""

import os

# MLflow reads this as it is imported, in this process and in those that it starts.
os.environ.setdefault("MLFLOW_DISABLE_TELEMETRY", "true")
