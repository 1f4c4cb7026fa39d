"""The part that times maps, texture and the extraction of labelled pixels."""

import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import chdir
from pathlib import Path

import numpy as np
import rasterio
import shapely
from rasterio.windows import Window
from scipy.ndimage import gaussian_filter
from skimage.feature import graycomatrix, graycoprops
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

import tuner
from benchmarks import inputs
from benchmarks.inputs import PLACE
from benchmarks.page import Ratio, check, seconds
from benchmarks.peers import CORES, timed
from benchmarks.process import TUNER, measure
from tuner.geo.features.cooccurrence import measure_texture
from tuner.geo.io.vectors import write_vectors

SIDE, BANDS, CLASSES, TILE = 10_980, 10, 8, 512
PEER_WINDOWS = 4


def _scene(path):
    """A Sentinel-2 tile's worth of noisy, overlapping classes in patches. Returns the classes."""
    rng = np.random.default_rng(0)
    spectra = rng.uniform(1000, 3000, (BANDS, CLASSES))
    coarse = gaussian_filter(rng.random((CLASSES, SIDE // 10, SIDE // 10)), (0, 6, 6)).argmax(0)
    truth = coarse.astype(np.uint8).repeat(10, 0).repeat(10, 1)
    layout = {"tiled": True, "blockxsize": TILE, "blockysize": TILE, "compress": "deflate"}
    shape = {"width": SIDE, "height": SIDE, "count": BANDS, "dtype": "uint16"}
    with rasterio.open(path, "w", **shape, **layout, **PLACE, num_threads=CORES) as scene:
        for _, window in scene.block_windows():
            values = spectra[:, truth[window.toslices()]]
            values += 560 * rng.standard_normal(values.shape, np.float32)
            scene.write(values.clip(1, 10_000).astype(np.uint16), window=window)
    return truth


def _squares(path, truth, count, side):
    """Polygons of side × side pixels at random places."""
    cells = np.random.default_rng(1).choice((SIDE // 10) ** 2, count, replace=False)
    rows, cols = np.multiply(10, np.divmod(cells, SIDE // 10))
    corners = (*PLACE["transform"] @ (cols, rows), *PLACE["transform"] @ (cols + side, rows + side))
    crs = rasterio.CRS.from_string(PLACE["crs"])
    write_vectors(path, "labels", shapely.box(*corners), crs, {"class": truth[rows, cols] + 1})
    return path


def _peer_seconds(scene, ours, job, params):
    """A windowed loop around scikit-learn, on a sample of the windows, scaled to the scene."""
    pixels = tuner.extract(job)
    model = make_pipeline(StandardScaler(), SVC(**params))
    model.fit(pixels.iloc[:, 4:].to_numpy(), pixels["class"])

    def classify(window):
        with rasterio.open(scene) as dataset:
            return model.predict(dataset.read(window=window).reshape(BANDS, -1).T)

    windows = [Window(5 * n * TILE, 5 * n * TILE, TILE, TILE) for n in range(PEER_WINDOWS)]
    with ThreadPoolExecutor(CORES) as pool:
        taken, labels = timed(lambda: np.concatenate(list(pool.map(classify, windows))))
    with rasterio.open(ours) as dataset:
        mapped = np.concatenate([dataset.read(1, window=window).ravel() for window in windows])
    check(np.mean(mapped != labels) <= 0.001, "the map differs from scikit-learn's")
    return taken * SIDE**2 / len(labels)


def _texture():
    grey = gaussian_filter(np.random.default_rng(0).normal(size=(512, 512)), 1)
    grey = (16 + 20 * grey).clip(0, 31).astype(np.int16)
    taken, values = timed(lambda: measure_texture(grey[None], 32, 9, [0, 45, 90, 135]))
    measures, start = (
        ("contrast", "correlation", "ASM", "homogeneity", "entropy"),
        time.perf_counter(),
    )
    for row, col in np.ndindex(50, 50):
        window = grey[row : row + 9, col : col + 9]
        matrix = graycomatrix(
            window, [1], np.arange(4) * np.pi / 4, 32, symmetric=True, normed=True
        )
        theirs = [graycoprops(matrix, name).mean() for name in measures]
    peer = (time.perf_counter() - start) / 50**2 * grey.size
    check(np.allclose(values[:, 0, row + 4, col + 4], theirs), "GLCM differs from scikit-image's")
    return Ratio(peer / taken, estimate=True)


def _cpu_seconds(*arguments, **options):
    start = time.process_time()
    tuner.predict_map(*arguments, "map.tif", **options)
    return time.process_time() - start


def probabilities(options):
    """What `--probabilities` adds to a map of 9 classes, from 8 bands of 4 million pixels."""
    single = {"strategies": "random", "budget": 8, "space": {"kernel": "rbf"}}
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        small, large = (inputs.scene.__wrapped__(pixels) for pixels in (10**5, 4 * 10**6))
        data = {"image": small, "labels": inputs.polygons.__wrapped__(200, 10**5)}
        for title, job in {"One SVM": single, "The default job": {}}.items():
            result = tuner.run(job | {"data": data, "tracking": False})
            _cpu_seconds(result, small, probabilities="p.tif")  # which loads and compiles
            plain = _cpu_seconds(result, large)
            both = _cpu_seconds(result, large, probabilities="p.tif")
            yield {
                "": title,
                "support vectors": f"{result.model().predictor.vectors:,}",
                "map, CPU": seconds(plain),
                "with `--probabilities`": seconds(both),
                "ratio": f"{both / plain:.1f}×",
            }


def imagery(options):
    def command(*arguments):
        taken, peak = measure([TUNER, *arguments], folder)
        return taken, f"{seconds(taken)}, {peak / 1e9:.2f} GB"

    def row(title, figure):
        return {"": title, "measured": str(figure)}

    yield row("Five GLCM measures at four angles against scikit-image, one core", _texture())
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        scene = folder / "scene.tif"
        truth = _scene(scene)
        job = {"data": {"image": scene, "labels": _squares(folder / "few.gpkg", truth, 900, 3)}}
        space = {"kernel": "rbf", "C": 10, "gamma": 0.1}
        result = tuner.run(job, space=space, strategies="grid", tracking=False, out=folder / "out")
        vectors = len(result.model("grid").classifier.machine.vectors)
        predict = "predict", "out", scene, "--use", "grid", "--out"
        taken, figure = command(*predict, "map.tif")
        yield row(f"`tuner predict`, {vectors:,} support vectors", figure)
        peer = _peer_seconds(scene, folder / "map.tif", job, space)
        yield row("The same against a windowed loop around scikit-learn", Ratio(peer / taken, True))
        yield row("With `--min-unit 9`", command(*predict, "sieved.tif", "--min-unit", 9)[1])
        many = _squares(folder / "many.gpkg", truth, 50_000, 8)
        extract = "features", "--image", scene, "--labels", many, "--out", "pixels.parquet"
        yield row("Extracting the samples of 50,000 polygons", command(*extract)[1])
        yield row("`tuner sample` of the map", command("sample", "map.tif", "--out", "s.gpkg")[1])
        compare = "compare", "map.tif", "sieved.tif", "--labels", many, "--agreement", "both.tif"
        yield row("`tuner compare` of two maps on those polygons", command(*compare)[1])
