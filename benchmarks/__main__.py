"""Measure tuner beside its peers, check that the answers agree, and update the manual.

A table is only rewritten by a run over all workloads and peers. Use a quiet machine.
"""

import argparse

from benchmarks import (
    accuracy,
    cluster,
    commands,
    estimators,
    families,
    findings,
    imagery,
    interfaces,
    large,
    maps,
    models,
    objectives,
    page,
    products,
    regression,
    reports,
    searches,
    service,
    strategies,
    studies,
    timeouts,
)
from benchmarks.workloads import TITLES
from tuner.models.svm.training import prepare_engine

ACCURACY = {
    "tables": accuracy.tables,
    "whole_tables": accuracy.whole_tables,
    "blocks": maps.blocks,
    "polygons": maps.polygons,
    "points": maps.points,
    "few_groups": accuracy.few_groups,
    "no_gain": accuracy.no_gain,
    "map_time": maps.map_time,
    "regression": regression.regression,
}
PARTS = {
    **ACCURACY,
    "racing": large.racing,
    "large": large.large,
    "timeouts": timeouts.timeouts,
    "forecasts": timeouts.forecasts,
    "grid": searches.grid,
    "radial": searches.radial,
    "others": searches.others,
    "sweep": searches.sweep,
    "svr": estimators.svr,
    "text": estimators.text,
    "probability": estimators.probability,
    "fit": models.fit,
    "predict": models.predict,
    "agreement": models.agreement,
    "command": commands.command,
    "imagery": imagery.imagery,
    "products": products.products,
    "probabilities": imagery.probabilities,
    "strategies": strategies.strategies,
    "objectives": objectives.objectives,
    "lssvm": families.lssvm,
    "rvm": families.rvm,
    "report": reports.report,
    "cluster": cluster.cluster,
    "service": service.service,
    "interfaces": interfaces.interfaces,
    "mixed_pixels": studies.mixed_pixels,
    "support_sets": studies.support_sets,
    **findings.PARTS,
}
PEERS = ["precomputed", "intelex", "liquidSVM"]


def main():
    parser = argparse.ArgumentParser("benchmarks", description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=["accuracy", *PARTS], default=list(PARTS))
    parser.add_argument("--workloads", nargs="+", choices=TITLES, default=list(TITLES))
    parser.add_argument(
        "--peers", nargs="*", choices=PEERS, default=PEERS, help="beside scikit-learn"
    )
    parser.add_argument(
        "--limit", type=float, default=600, help="seconds; a longer peer is sampled"
    )
    parser.add_argument("--cases", nargs="+", help="words in the titles of the cases to keep")
    options = parser.parse_args()
    prepare_engine()
    for part in (p for name in options.parts for p in (ACCURACY if name == "accuracy" else [name])):
        rows = []
        for row in PARTS[part](options):
            print(part, *(f"{title}: {cell}" for title, cell in row.items()), sep=" | ", flush=True)
            rows.append(row)
        if options.workloads == list(TITLES) and options.peers == PEERS and not options.cases:
            page.write_table(part, rows)
            if part == "grid":
                page.draw_chart(rows)
    if page.disagreements:
        raise SystemExit(f"Answers differ: {'; '.join(page.disagreements)}")


if __name__ == "__main__":
    main()
