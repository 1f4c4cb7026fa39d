"""The names in a result folder."""

JOB, TRIALS, PREDICTIONS, MODELS = "job.yaml", "trials.jsonl", "predictions.csv", "models"
POLYGONS, RESULT, LOCK = "polygons.gpkg", "result.json", ".lock"
REPORT, TABLES, PICTURE = "report.html", "tables", "quicklook.png"
CONTENT = (JOB, TRIALS, PREDICTIONS, POLYGONS, MODELS, REPORT, TABLES, PICTURE, RESULT)
SAMPLES = "# samples: "  # starts job.yaml, with their digest
RERUN = ".rerun"  # where a finished job runs again, so that its result stays until there is another
