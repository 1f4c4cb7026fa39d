from pathlib import Path

import numpy as np
import pytest

import tuner
from tests.helpers import frame, run, save
from tuner.data.legend import read_legend


@pytest.mark.parametrize(("names", "step"), [(("x", "y"), 100), (("Lon", "Lat"), 100 / 111_195)])
def test_a_table_is_split_by_blocks(names, step):
    table = frame().sample(frac=1, random_state=0)
    table[names[0]], table[names[1]] = step * (np.arange(90) + 0.5), 0
    groups = run(save(table), blocks="1km").predictions["group"]
    assert groups.factorize()[0].tolist() == (np.arange(90) // 10).tolist()
    with pytest.raises(tuner.InputError, match="has no coordinates"):
        run(save(frame()), blocks=500)


def test_a_table_is_assessed_at_a_broad_legend():
    Path("broad.csv").write_text("class,group\nforest,1\nurban,1\nwater,2\n")
    fine = frame(seed=1)
    broad = save(fine.assign(**{"class": 1 + (fine["class"] == "water")}), "test.csv")
    results = [
        run(save(frame()), test=t, broad="broad.csv") for t in (broad, save(fine, "fine.csv"))
    ]
    right = (results[0].predict(fine) == "water") == (fine["class"] == "water")
    assert [r.best.test.overall_accuracy for r in results] == pytest.approx([right.mean()] * 2)
    assert run("train.csv", broad="broad.csv").best.test.classes == ["1", "2"]


@pytest.mark.parametrize(
    "text",
    [
        "code,class\n1,Wood\n2,\n",
        "Legend\n\nName;Value\nWood;1,0\n;2,0\n",
        "fine\tbroad\tnote\n1\tWood\tx\n2\t\t\n",
        "Klasse,Bezeichnung\n1,Wood\n2,\n",
        "map,from,to\nother,1,Town\nreference,1,Wood\n,2,\n",
    ],
)
def test_legends_as_users_write_them(text):
    Path("legend.csv").write_text(text)
    legend = read_legend(Path("legend.csv"), ["reference"])
    assert legend.rename([1, 2, "wood"], "labels") == ["Wood", "", "Wood"]
    with pytest.raises(tuner.InputError, match="no row for 3 of labels"):
        legend.rename([3], "labels")


def test_a_legend_that_contradicts_itself_is_refused():
    Path("legend.csv").write_text("code,class\n1,Wood\n1,Town\n")
    with pytest.raises(tuner.InputError, match="row 3: '1' is both 'Wood' and 'Town'"):
        read_legend(Path("legend.csv"))
