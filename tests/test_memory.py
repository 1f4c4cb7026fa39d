import resource
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import tuner
from tests.helpers import TUNER, cli, essence, frame, python, run, save
from tuner.job import pipeline
from tuner.parallel.memory import free_memory
from tuner.parallel.workers import Worker

on_linux = pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces these limits")


def test_a_buffer_that_could_not_grow_still_gives_what_it_is_asked_for():
    worker = Worker()
    with pytest.raises(MemoryError):
        worker.scratch(2**60, 2**60)
    assert len(worker._scratch.take(2**20)) == 2**20


@pytest.mark.parametrize(
    ("files", "free"),
    [
        ({}, np.inf),
        ({"proc/meminfo": "MemFree: 1 kB\nMemAvailable:   5 kB\n"}, 5120),
        (
            {
                "proc/self/limits": "Max data size   unlimited   unlimited  bytes\n"
                "Max address space    9000    unlimited   bytes\n",
                "proc/self/status": "VmPeak:\t 8 kB\nVmSize:\t 2 kB\nVmData:\t 1 kB\n",
            },
            9000 - 2048,
        ),
        (
            {
                "proc/self/cgroup": "0::/job/step\n",
                "sys/fs/cgroup/job/step/memory.max": "max\n",
                "sys/fs/cgroup/job/memory.max": "900\n",
                "sys/fs/cgroup/job/memory.current": "800\n",
                "sys/fs/cgroup/job/memory.stat": "anon 500\ninactive_file 200\nactive_file 100\n",
            },
            400,
        ),
        (
            {  # in a container, whose own group is mounted as the root
                "proc/self/cgroup": "5:cpu:/docker/a\n4:memory:/docker/a\n",
                "sys/fs/cgroup/memory/memory.limit_in_bytes": "900\n",
                "sys/fs/cgroup/memory/memory.usage_in_bytes": "300\n",
                "sys/fs/cgroup/memory/memory.stat": "inactive_file 7\ntotal_inactive_file 50\n",
            },
            650,
        ),
    ],
)
def test_free_memory_is_what_the_tightest_limit_leaves(files, free):
    for name, text in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text)
    assert free_memory(Path()) == free


def limited(kind, kilobytes, *arguments):
    def limit():
        resource.setrlimit(kind, (1024 * kilobytes,) * 2)

    command = *TUNER, *arguments
    return subprocess.run(command, preexec_fn=limit, capture_output=True, text=True, timeout=300)


@on_linux
def test_a_large_job_under_a_limit_gives_the_same_result_or_one_message():
    options = "--strategy", "grid", "--kernel", "rbf", "--budget", "1", "--folds", "2"
    job = "run", save(frame((16_000, 17_000, 17_000))), *options, "--no-tracking", "--out"
    assert cli(*job, "free").exit_code == 0
    for kind, kilobytes in (resource.RLIMIT_AS, 2_500_000), (resource.RLIMIT_DATA, 1_000_000):
        done = limited(kind, kilobytes, *job, f"limited {kind}")
        assert done.returncode == 0, done.stderr
        assert essence(f"limited {kind}") == essence("free")
    done = limited(resource.RLIMIT_AS, 400_000, *job, "starved")
    assert (done.returncode, len(done.stderr.splitlines())) == (1, 1)
    assert "not enough memory" in done.stderr


@on_linux
def test_an_estimator_keeps_within_what_its_process_has_left():
    code = """
import resource, numpy as np, tuner
rng = np.random.default_rng(0)
y = rng.integers(2, size=30_000)
x = rng.normal(size=(len(y), 4)) + 3 * y[:, None]
expected = tuner.SVC(memory="50MB", n_jobs=2).fit(x, y).dual_coef_
mapped = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (mapped + 500 * 10**6,) * 2)
print(np.array_equal(tuner.SVC(n_jobs=2).fit(x, y).dual_coef_, expected))
"""
    assert python(code).stdout == "True\n"


def test_a_job_that_runs_out_of_memory_is_an_outage_and_goes_on(monkeypatch):
    run(save(frame()), out="whole")
    with monkeypatch.context() as patch, pytest.raises(tuner.Outage, match="not enough memory"):
        patch.setattr(pipeline, "calibrate", lambda *_: np.empty(2**60, np.uint8))
        run("train.csv", out="out")
    tuner.resume("out")
    assert essence("out") == essence("whole")
