"""The steps of the studies, against worked examples and scikit-learn."""

from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from sklearn.svm import SVC

from experiments import (
    agreement,
    endmembers,
    mixed_pixels,
    mixture,
    optimisers,
    reference_map,
    training_size,
)
from experiments.study import Study


def image_of(**keys):
    design = mixed_pixels.MixedPixels(**keys)
    return mixed_pixels.make_image(
        design, mixed_pixels.read_site(Study("", Path(), Path()), design)
    )


def test_the_generator_leaves_out_profiles_beyond_three_sigma():
    values = np.random.default_rng(0).uniform(0.1, 0.2, (400, 2))
    values[0, 1] = 0.9
    mean, deviation = endmembers.fit_generator(pd.DataFrame(values, ["forest"] * 400))
    assert np.allclose(mean.loc["forest"], values[1:].mean(axis=0))
    assert np.allclose(deviation.loc["forest"], values[1:].std(axis=0, ddof=1))


@pytest.mark.parametrize("endmembers", ["class", "pixel"])
def test_spectra_are_those_of_the_linear_mixture_model(endmembers):
    rng, n = np.random.default_rng(0), 40_000
    mean, deviation = np.array([[0.1], [0.5]]), np.array([[0.01], [0.05]])
    ours = mixture.Mixer(mean, deviation, endmembers).spectra(np.tile([15, 10], (n, 1)), rng)
    members, shares = (
        ([0, 1], [0.6, 0.4]) if endmembers == "class" else ([0] * 15 + [1] * 10, [0.04] * 25)
    )
    drawn = rng.normal(mean[members, 0], deviation[members, 0], (n, len(members))) @ shares
    assert (ours.mean(), ours.std()) == pytest.approx((drawn.mean(), drawn.std()), rel=0.02)


def test_accuracy_is_libsvms_on_every_pixel_but_the_training_ones():
    endmembers.stand_in_profiles(np.random.default_rng(0)).to_csv("pure.csv")
    image, classes = image_of(side=80, spectra="pure.csv")
    x, y, rows = image.draw(30, 40, np.random.default_rng([0, 30, 40, 0]))
    assert np.bincount(y).tolist() == [30] * 8
    assert len(rows) < len(x), "barren land is so rare that further tiles are needed"
    assert (rows < image.starts[1]).sum() == 12, "40% of the water is mixed"
    truth = np.repeat(np.arange(8), classes["mixed"] + classes["pure"])
    right = SVC(C=100, gamma="auto").fit(x, y).predict(image.x) == truth
    (ours,) = mixed_pixels.training_set(30, 40, 0, image, 0, {"C": 100})
    assert ours["accuracy"] == pytest.approx(np.delete(right, rows).mean(), abs=5e-4)


def test_spectra_come_from_a_table_as_a_spreadsheet_saves_it():
    rows = [f"{name};0,{n}1;0,{n + 2}5" for name in ("water", "forest") for n in (1, 2, 4)]
    Path("pure.csv").write_text("\n".join(["Pure pixels", "Class;red;nir", *rows]))
    classes = image_of(spectra="pure.csv", legend={"water": [11], "forest": [41]})[1]
    assert classes.loc["forest", "nir"] == pytest.approx((0.35 + 0.45 + 0.65) / 3)


def test_independent_samples_share_no_field_with_training():
    fields = pd.DataFrame({"group": np.arange(1200) // 50}).astype(str)
    fields["class"] = np.array(list("abc"))[np.arange(1200) // 400]
    fields["broad"] = fields["class"].map({"a": "crop", "b": "crop", "c": "wood"})
    design = optimisers.Optimisers(train=90, test=10)
    train, near, far = optimisers.draw_samples(fields, None, design, 0)
    assert [list(own["class"].value_counts()) for own in (train, near)] == [[90] * 3, [10] * 3]
    assert set(far["group"]) == set(fields["group"]) - set(train["group"])
    assert set(near["group"]) <= set(train["group"]) and not set(near.index) & set(train.index)
    assert not set(far["group"]) & set(train["group"])


def test_a_stratified_sample_stands_for_the_whole_of_each_stratum():
    strata = pd.Series(["a"] * 900 + ["b"] * 90 + ["c"] * 10)
    weights = optimisers.stratified(strata, 30, [0]).groupby(strata)
    assert weights.size().tolist() == [30, 30, 10]
    assert weights.sum().tolist() == pytest.approx([900, 90, 10])


def test_profiles_come_from_the_centres_of_pure_patches_only():
    codes = np.zeros((12, 20), int)
    codes[:, 8:15], codes[:, 15:] = 1, 2
    codes[0, 0] = 2
    places = np.indices(codes.shape).reshape(2, -1).T
    scene = SimpleNamespace(shape=codes.shape, x=places, names=["row", "col"])
    scene.observed = np.arange(codes.size - 20)  # the last row is under a cloud
    found = endmembers.scene_profiles(scene, codes.ravel(), ["a", "b", "narrow"], 0)
    expected = {("a", row, col) for row in range(3, 8) for col in (3, 4)} - {("a", 3, 3)}
    assert set(found.itertuples()) == expected | {("b", row, 11) for row in range(3, 8)}


def test_a_real_scene_is_averaged_in_blocks_at_every_offset():
    rng = np.random.default_rng(0)
    fine = np.ma.masked_equal(np.kron(rng.integers(0, 4, (4, 4)), np.ones((6, 6), int)), 3)
    bands, expected = rng.random((24, 24, 2)), [[] for _ in range(6)]
    for row, col in np.ndindex(20, 20):
        window = np.s_[row : row + 5, col : col + 5]
        counts = np.bincount(fine[window].compressed(), minlength=3)
        if counts.sum() == 25 and (counts == counts.max()).sum() == 1:
            expected[2 * counts.argmax() + (counts.max() == 25)].append(bands[window].mean((0, 1)))
    image = mixture.Image.aggregate(fine, bands)
    assert np.diff(image.starts).tolist() == list(map(len, expected))
    assert np.allclose(image.x, np.concatenate(expected))


def test_halves_keep_the_proportions_and_every_class():
    labels = pd.Series(["a"] * 6000 + ["b"] * 3990 + ["c"] * 10)
    train, test = training_size.draw_halves(labels, 100, [0])
    assert (len(train), len({*train, *test})) == (100, 200)
    counts = labels[train].value_counts()
    assert counts.tolist() == pytest.approx([59, 39, 2], abs=1)


def test_homogeneity_and_the_majority_filter():
    codes = np.array([[0, 0, 0, 0, 1], [0, 0, 0, 1, 2], [0, 0, 0, 0, 2]])
    levels = agreement.homogeneity(codes.ravel(), codes.shape).reshape(codes.shape)
    assert levels[1].tolist() == ["high", "high", "medium", "low", "low"]
    assert levels[0, 0] == "unknown"
    filtered = agreement.majority_filter(codes.ravel(), codes.shape).reshape(codes.shape)
    assert filtered[1].tolist() == [0, 0, 0, 0, 2]


def test_each_class_is_fused_from_the_map_that_has_it_best():
    truth = np.repeat([0, 1, 2], 4)
    first = np.array([0, 0, 0, 0, 1, 1, 2, 2, 1, 1, 2, 2])
    second = np.array([0, 0, 1, 2, 1, 1, 1, 1, 2, 2, 2, 2])
    fused = reference_map.fuse({"first": first, "second": second}, truth, np.arange(12))
    assert fused.tolist() == truth.tolist()
