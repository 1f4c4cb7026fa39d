"""The default job's accuracy on tables, beside a forest, boosting and CatBoost."""

import logging
from pathlib import Path
from statistics import fmean

import numpy as np
from joblib import Memory
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.model_selection import train_test_split

import tuner
from benchmarks.peers import CORES, timed
from benchmarks.workloads import held_out_table, indian_pines, load, public, table

TABLES = {
    "urban": "Urban",
    "modis": "MODIS",
    "wilt": "Wilt",
    "statlog": "Statlog",
    "crowdsourced": "Crowdsourced",
    "covertype": "Covertype",
}
PEERS = "forest", "boosting", "CatBoost"
DRAWS, MOST_TRAINING, MOST_TEST = 3, 2000, 3000
GROUP_DRAWS, NULL_DRAWS = 20, 40

logging.getLogger("tuner").setLevel(logging.ERROR)


@Memory(Path(__file__).parent / ".cache", verbose=0).cache
def peer_accuracy(peer, x, y, test, seed):
    """It is kept on disk, since CatBoost takes most of the time and does not change."""
    if peer == "CatBoost":
        from catboost import CatBoostClassifier

        model = CatBoostClassifier(random_seed=seed, verbose=0, allow_writing_files=False)
    elif peer == "forest":
        model = RandomForestClassifier(300, random_state=seed, n_jobs=CORES)
    else:
        model = HistGradientBoostingClassifier(random_state=seed)
    return float(np.mean(model.fit(x, y).predict(test[0]).ravel() == test[1]))


def _some(x, y, most, seed):
    if most is None or len(y) <= most:
        return x, y
    return train_test_split(x, y, train_size=most, stratify=y, random_state=seed)[::2]


def draw(name, seed, whole=False):
    """The table's own test set, or else a stratified half."""
    if name == "modis":
        (x, y), test = table(public("modis_mato_grosso/samples_4bands.csv")), None
    else:
        (x, y), test = load(name), held_out_table(name)
    if test is None:
        x, new, y, truth = train_test_split(x, y, test_size=0.5, stratify=y, random_state=seed)
        test = new, truth
    most = (None, None) if whole else (MOST_TRAINING, MOST_TEST)
    return *_some(x, y, most[0], seed), tuple(_some(*test, most[1], seed))


def _job(x, y, test, seed, **options):
    """Accuracy on all of the test set, of which the job may leave some rows out, and seconds."""
    taken, result = timed(lambda: tuner.tune(x, y, test, seed=seed, tracking=False, **options))
    return np.mean(result.predict(test[0]) == test[1]), taken


def with_mean(rows):
    """`rows` has each one's title, and a mapping of figures for each draw."""
    means = []
    for title, draws in rows:
        means.append({key: fmean(one[key] for one in draws) for key in draws[0]})
        yield _row(title, means[-1])
    yield _row("mean", {key: fmean(one[key] for one in means) for key in means[0]})


def _row(title, figures):
    texts = {key: f"{v:.2f}×" if "time" in key else f"{v:.3f}" for key, v in figures.items()}
    return {"": title, **texts}


def _tables(whole):
    def figures(name, seed):
        x, y, test = draw(name, seed, whole)
        ours, taken = _job(x, y, test, seed)
        found = {"tuner": ours} | {peer: peer_accuracy(peer, x, y, test, seed) for peer in PEERS}
        if whole:
            return found
        plain, plain_taken = _job(x, y, test, seed, plain=True)
        return found | {"`--plain`": plain, "time against `--plain`": taken / plain_taken}

    return with_mean((TABLES[n], [figures(n, seed) for seed in range(DRAWS)]) for n in TABLES)


def tables(options):
    return _tables(whole=False)


def whole_tables(options):
    return _tables(whole=True)


def _grouped_sets():
    """Features, classes and groups: fields of two scenes, and clusters of like series."""
    import rasterio
    from sklearn.cluster import KMeans

    from benchmarks import grounds

    with rasterio.open(public("indian_pines/labels.tif")) as file:
        truth = file.read(1)
    x, y = indian_pines(public("indian_pines"))
    rows, cols = np.nonzero(truth)
    yield "Indian Pines", x[:, ::4], y, (rows // 12 * 100 + cols // 12) * 100 + y
    image, truth = grounds.slovenia()
    rows, cols = np.indices(truth.shape) // 8
    known = truth > 1
    yield "Slovenia", image[:, known].T, truth[known], ((rows * 100 + cols) * 100 + truth)[known]
    x, y = table(public("modis_mato_grosso/samples_ndvi.csv"))
    path = public("modis_mato_grosso/samples_ndvi_locations.csv")
    places = np.genfromtxt(path, delimiter=",", names=True)[["longitude", "latitude"]].tolist()
    yield "MODIS", x, y, KMeans(40, random_state=0).fit_predict(places) * 100 + y


def few_groups(options):
    """Trains on 10 to 40 groups of the four commonest classes, and tests on all other groups."""
    for title, x, y, groups in _grouped_sets():
        kept = np.isin(y, np.argsort(-np.bincount(y))[:4])
        x, y, groups, leads = x[kept], y[kept], groups[kept], []
        for seed in range(GROUP_DRAWS):
            rng = np.random.default_rng(seed)
            count = int(rng.integers(3, 11))
            owned = (rng.permutation(np.unique(groups[y == c]))[:count] for c in np.unique(y))
            chosen = np.isin(groups, np.concatenate(list(owned)))
            rows = rng.permutation(np.flatnonzero(chosen))[:500]
            test = x[~chosen], y[~chosen]
            result = tuner.tune(x[rows], y[rows], test, groups[rows], seed=seed, tracking=False)
            ours, default = (
                np.mean(result.predict(test[0], n) == test[1]) for n in (None, "default")
            )
            leads.append(100 * (ours - default))
        losses = sum(lead < 0 for lead in leads)
        yield {
            "": title,
            "mean gain, points": f"{fmean(leads):+.1f}",
            "losses": f"{losses} of {len(leads)}",
        }


def no_gain(options):
    def random_labels(rng, count):
        """Of equal classes, since naming the largest class would be a real gain."""
        return rng.normal(size=(count, 8)), rng.integers(3, size=count)

    def two_clouds(rng, count):
        y = rng.integers(2, size=count)
        return rng.normal(size=(count, 2)) + 2.0 * y[:, None], y

    for title, make in ("Random labels", random_labels), ("Two normal clouds", two_clouds):
        claims = 0
        for seed in range(NULL_DRAWS):
            rng = np.random.default_rng(seed)
            # Every other job is assessed by nested CV.
            (x, y), test = make(rng, 200), make(rng, 500) if seed % 2 else None
            verdict = tuner.tune(x, y, test, seed=seed, tracking=False).verdict
            claims += "is significantly better" in verdict
        yield {"": title, "“significantly better”": f"{claims} of {NULL_DRAWS}"}
