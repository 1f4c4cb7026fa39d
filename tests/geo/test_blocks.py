import numpy as np
from scipy import stats

import tuner


def test_blocks_take_their_mode_unless_it_ties():
    fine = np.random.default_rng(0).choice([11, 41, 82], (62, 43), p=[0.75, 0.2, 0.05])
    fine[30:] = np.random.default_rng(1).choice([11, 41], (32, 43))
    found = tuner.block_majority(fine, 2)
    blocks = fine[:, :42].reshape(31, 2, 21, 2).swapaxes(1, 2).reshape(31, 21, 4)
    lowest, highest = stats.mode(blocks, axis=2).mode, -stats.mode(-blocks, axis=2).mode
    assert np.array_equal(found.majority < 0, lowest != highest) and (lowest != highest).any()
    assert np.array_equal(
        found.classes[found.majority][lowest == highest], lowest[lowest == highest]
    )
    assert np.array_equal(found.pure, np.ptp(blocks, axis=2) == 0)
    assert np.array_equal(found.counts[..., 2], (blocks == 82).sum(axis=2))


def test_a_block_with_a_masked_pixel_is_unclassified():
    found = tuner.block_majority(np.ma.masked_equal([[1, 1, 1, 0], [1, 1, 1, 1]], 0), 2)
    assert (found.majority.tolist(), found.pure.tolist()) == ([[0, -1]], [[True, False]])
