"""The default job's maps, judged on a full reference, beside a forest's."""

import tempfile
from contextlib import chdir, contextmanager

import numpy as np
import pandas as pd
import pyogrio.raw
import rasterio
import shapely
from rasterio.features import shapes
from sklearn.ensemble import RandomForestClassifier

import tuner
from benchmarks import grounds
from benchmarks.accuracy import DRAWS, MOST_TRAINING, with_mean
from benchmarks.page import seconds
from benchmarks.peers import CORES, timed
from experiments.simulation import PLACE

MAP_SIDE = 1000


def _raster(name, stack, **options):
    count, height, width = stack.shape
    shape = {"count": count, "height": height, "width": width, "dtype": stack.dtype}
    with rasterio.open(name, "w", "GTiff", tiled=True, **shape, **PLACE, **options) as file:
        file.write(stack)
    return name


def _labels(kind, codes):
    """The labels as users have them: polygons, a table of points, or a raster."""
    codes = codes.astype(np.uint8)
    if kind is grounds.polygons:
        found = list(shapes(codes, codes > 0, transform=PLACE["transform"]))
        outlines = shapely.to_wkb([shapely.geometry.shape(outline) for outline, _ in found])
        classes = [np.array([int(code) for _, code in found])]
        layer = {"geometry_type": "Polygon", "crs": PLACE["crs"]}
        pyogrio.raw.write("labels.gpkg", outlines, classes, ["class"], **layer)
        return {"labels": "labels.gpkg"}
    if kind is grounds.points:
        rows, cols = np.nonzero(codes)
        x, y = PLACE["transform"] @ (cols + 0.5, rows + 0.5)
        pd.DataFrame({"x": x, "y": y, "class": codes[rows, cols]}).to_csv("labels.csv", index=False)
        return {"labels": "labels.csv", "crs": PLACE["crs"]}
    return {"labels": _raster("labels.tif", codes[None], nodata=0), "max_samples": MOST_TRAINING}


@contextmanager
def _job(scene, kind, seed):
    """The job's data, the image and its reference, and the pixels that judge it."""
    image, truth = scene()
    train, test = kind(truth, np.random.default_rng(seed))
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        data = {"image": _raster("scene.tif", image.astype("f4")), **_labels(kind, truth * train)}
        if kind is grounds.blocks:
            data["test"] = _raster("test.tif", (truth * test)[None].astype(np.uint8), nodata=0)
        yield {"data": data, "seed": seed, "tracking": False}, image, truth, test


def _forest(job, trees):
    """On the raw bands of the very pixels that the job trains on."""
    samples = tuner.extract(job)
    forest = RandomForestClassifier(trees, random_state=job["seed"], n_jobs=CORES)
    return forest.fit(samples.iloc[:, 4:].to_numpy(), samples["class"].astype(int))


def _figures(scene, kind, seed):
    with _job(scene, kind, seed) as (job, image, truth, test):

        def judged(result, use=None):
            tuner.predict_map(result, "scene.tif", "map.tif", use=use)
            with rasterio.open("map.tif") as file:
                return np.mean(file.read(1)[test] == truth[test])

        taken, result = timed(lambda: tuner.run(job))
        plain_taken, plain = timed(lambda: tuner.run(job, plain=True))
        return {
            "tuner": judged(result),
            "forest": _forest(job, 300).score(image[:, test].T, truth[test]),
            "untuned": judged(result, "default"),
            "`--plain`": judged(plain),
            "time against `--plain`": taken / plain_taken,
        }


def _table(kind):
    return with_mean(
        (title, [_figures(scene, kind, seed) for seed in range(DRAWS)])
        for title, scene in grounds.SCENES.items()
    )


def blocks(options):
    return _table(grounds.blocks)


def polygons(options):
    return _table(grounds.polygons)


def points(options):
    return _table(grounds.points)


def _forests_map(forest):
    with rasterio.open("large.tif") as file:
        stack = file.read()
    codes = forest.predict(stack.reshape(len(stack), -1).T)
    _raster("forest.tif", codes.reshape(1, *stack.shape[1:]).astype(np.uint8), compress="deflate")


def map_time(options):
    """From file to file, on the scene repeated to a million pixels."""
    for title, scene in grounds.SCENES.items():
        for kind in grounds.polygons, grounds.points, grounds.blocks:
            with _job(scene, kind, 0) as (job, image, truth, _):
                result, forest = tuner.run(job), _forest(job, 100)
                padding = [(0, 0), *((0, MAP_SIDE - side) for side in truth.shape)]
                _raster("large.tif", np.pad(image, padding, "symmetric").astype("f4"))
                ours = timed(
                    lambda r=result: tuner.predict_map(r, "large.tif", "map.tif", force=True)
                )[0]
                theirs = timed(lambda f=forest: _forests_map(f))[0]
            row = {"": f"{title}, {kind.__name__}", "bands": len(image), "tuner": seconds(ours)}
            yield row | {"time against the forest": f"{ours / theirs:.2f}×"}
