import io
from pathlib import Path

from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from tuner.service.lines import Lines

STEPS = st.tuples(*(st.integers(0, most) for most in (4, 12, 2, 9)), st.none() | st.integers(0, 5))


@settings(max_examples=200, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(STEPS, max_size=8))
def test_they_are_the_whole_lines_of_a_file_that_grows_is_torn_and_is_cut_back(steps):
    (path := Path("trials.jsonl")).unlink(missing_ok=True)
    journal, lines = Lines(path), []
    assert journal.read(0) == []
    for turn, (added, torn, dropped, start, count) in enumerate(steps):
        lines = lines[: max(0, len(lines) - dropped)]
        lines += [b"%d %d%b" % (turn, n, b"." * torn) for n in range(added)]
        path.write_bytes(b"".join(line + b"\n" for line in lines) + b"{" * torn)
        assert journal.read(start, count) == lines[start:][:count]


def test_a_follower_reads_each_line_only_a_few_times(monkeypatch):
    sizes, line = [], b"x" * 9999

    class Counted(io.FileIO):
        def readinto(self, buffer):
            sizes.append(super().readinto(buffer))
            return sizes[-1]

    journal = Lines(path := Path("trials.jsonl"))
    with path.open("wb", buffering=0) as file, monkeypatch.context() as patch:
        patch.setattr(Path, "open", lambda path, _: io.BufferedReader(Counted(path)))
        for number in range(200):
            file.write(line + b"\n")
            assert journal.read(number) == [line]
    assert path.stat().st_size <= sum(sizes) <= 4 * path.stat().st_size
