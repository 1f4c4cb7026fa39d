"""Where an LS-SVM beats existing maps, and what makes a point easy or good to train on."""

from collections.abc import Iterator
from itertools import pairwise

import pandas as pd

from experiments.verdicts import Finding, alike, beats, listed, right, share_of

OURS = "LS-SVM"
NO_POINTS = "there are no such points"


def _against(
    claim: str, points: pd.DataFrame, model: str, rivals: list[str], same: bool = False
) -> Finding:
    if missing := [name for name in (model, *rivals) if name not in points]:
        return Finding(claim, f'too few points or layers to fit "{missing[0]}"', None)
    if (points := points.dropna(subset=[model, *rivals])).empty:
        return Finding(claim, NO_POINTS, None)
    leads = {
        f"against {name}": share_of(right(points, model) - right(points, name), points)
        for name in rivals
    }
    return Finding(claim, listed(leads), (alike if same else beats)(list(leads.values())))


def _easier(claim: str, model: str, *parts: pd.DataFrame) -> Finding:
    """Whether the model is right more often in each of the `parts` than in the next."""
    if any(part.empty for part in parts):
        return Finding(claim, NO_POINTS, None)
    shares = [share_of(right(part, model), part) for part in parts]
    steps = [more - less for more, less in pairwise(shares)]
    return Finding(claim, " against ".join(map(format, shares)), beats(steps))


def findings(points: pd.DataFrame, maps: list[str], real: bool) -> Iterator[Finding]:
    """`points` has a row for each validation point of each draw. `real` maps are no stand-ins."""
    points = points.assign(group=points["pixel"], weight=1)
    clear = points[points["homogeneity"] != "low"]
    agreed, disputed = clear[clear["agree"]], clear[~clear["agree"]]
    overall = _against("The LS-SVM beats both maps", clear, OURS, maps)
    # How good a stand-in is overall is our own choice.
    yield overall if real else overall._replace(holds=None)
    yield _against("Where they agree, it is as good as they", agreed, OURS, maps[:1], same=True)
    yield _against("Where they disagree, it beats both", disputed, OURS, maps)
    yield _easier("The finer map is better where both agree", maps[0], agreed, disputed)
    levels = (points[points["homogeneity"] == level] for level in ("high", "low"))
    yield _easier("Homogeneous pixels are easier", OURS, *levels)
    levels = (
        points[points["confidence"] == level] for level in ("sure", "quite sure", "less sure")
    )
    yield _easier("The surer a label, the more often the LS-SVM matches it", OURS, *levels)
    model = f"{OURS}, agreement"
    yield _against("Training on agreement alone beats training on all", clear, model, [OURS])
    rival = f"{OURS}, disagreement"
    yield _against("It beats training on disagreement alone", clear, model, [rival])
    rival = f"{OURS}, no ancillary"
    yield _against("The ancillary layers make no difference", clear, OURS, [rival], same=True)
