"""Categories as columns of 0 and 1, and gaps filled with the training samples' medians."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from tuner._common.arrays import Array, Floats, Ints, Mask
from tuner.data.layout import GAP, NUMBER, Layout
from tuner.data.samples import usable
from tuner.preprocessing.builtin import OfArrays
from tuner.preprocessing.step import Step
from tuner.search.parameters import Setting


@dataclass(frozen=True)
class Encoding(OfArrays):
    sources: Ints
    marks: Ints
    medians: Floats  # of each feature

    def __call__(self, x: Floats) -> Floats:
        values = x[:, self.sources]
        gaps = ~usable(values)
        marked = np.where(self.marks == GAP, gaps, values == self.marks)
        numbers = np.where(gaps, self.medians[self.sources], values)
        return np.where(self.marks == NUMBER, numbers, marked)

    def needs(self, wanted: Mask) -> Mask:
        return np.isin(np.arange(len(self.medians)), self.sources[wanted])


@dataclass(frozen=True)
class Encode(Step):
    title = "encoded, with a column for each category and medians in their marked gaps,"
    layout: Layout | None = None  # which only fitting needs

    def fit(self, setting: Setting, x: Floats, y: Array) -> Encoding:
        assert self.layout
        empty = np.isnan(x).all(axis=0)
        medians = np.nanmedian(np.where(empty, 0, x), axis=0)
        return Encoding(np.array(self.layout.sources), np.array(self.layout.marks), medians)

    def restore(self, setting: Setting, arrays: Mapping[str, Array], features: int) -> Encoding:
        return Encoding(arrays["sources"], arrays["marks"], arrays["medians"].reshape(features))
