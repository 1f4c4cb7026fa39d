from pathlib import Path

import pytest

from tuner import InputError
from tuner.data.legend import read_legend


def legend(text):
    Path("legend.csv").write_text(text)
    return read_legend(Path("legend.csv"))


@pytest.mark.parametrize(
    "text",
    [
        "Value,Red,Green,Blue,Class_Name\n1,0,100,0,forest\n2,0,0,255,water",
        "value,count,cover\n1,5120,forest\n2,77,water",
        "id,class,name\n1,1,forest\n2,2,water",
    ],
)
def test_a_gis_attribute_table(text):
    assert legend(text).rename([1, 2], "map") == ["forest", "water"]


def test_colours_from_their_channels():
    found = legend("Value,Red,Green,Blue,Class_Name\n1,0,100,0,forest")
    assert found.colours == {"forest": "#006400"}


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("value,cover,remark\n1,forest,old\n2,water,deep", "'cover', 'remark' could each"),
        ("id,class,name\n1,2,forest\n2,1,water", "'id', 'class' could each"),
        ("1,forest\n2,water", "not a header"),
    ],
)
def test_a_doubtful_legend_is_refused(text, cause):
    with pytest.raises(InputError, match=cause):
        legend(text)
