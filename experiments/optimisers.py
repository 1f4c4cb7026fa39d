"""Do grid search, GA and PSO beat the default SVM, and each other? The open-pit mining study."""

import argparse
from pathlib import Path

import pandas as pd

import tuner

STUDY = {
    "name": "optimisers",
    "data": {"example": "statlog_landsat"},
    "space": {
        "kernel": ["rbf"],
        "C": [f"2^{power}" for power in range(-3, 8, 2)],
        "gamma": [f"2^{power}" for power in range(-11, 4, 2)],
    },
    "strategies": ["grid", "ga", "pso", "optuna"],
}


def tables(result: tuner.Result) -> dict[str, pd.DataFrame]:
    """The study's tables: settings, F1 by class, deviation from the default, and McNemar."""
    models = result.models.items()
    return {
        "settings": pd.DataFrame({name: model.params for name, model in models}),
        "f1": pd.DataFrame(
            {name: m.test.f1 | {"overall accuracy": m.test.overall_accuracy} for name, m in models}
        ),
        "deviation": pd.DataFrame(
            {
                name: m.deviation.f1 | {"overall accuracy": m.deviation.overall_accuracy}
                for name, m in models
            }
        ),
        "mcnemar": pd.DataFrame(map(vars, result.comparisons)).set_index(["a", "b"]),
    }


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--config", type=Path, help="a job file, for your own data or space")
    parser.add_argument("--out", type=Path, required=True)
    options = parser.parse_args(arguments)
    try:
        result = tuner.run(options.config or STUDY, out=options.out / "result")
    except tuner.InputError as error:
        parser.error(str(error))
    for name, table in tables(result).items():
        table.to_csv(options.out / f"{name}.csv")
        print(f"{name}\n{table.round(4).to_string()}\n")
    print(result.verdict)


if __name__ == "__main__":
    main()
