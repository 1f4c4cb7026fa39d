"""The time and peak memory of a command."""

import os
import subprocess
import sys
from pathlib import Path

TUNER = str(Path(sys.executable).with_name("tuner"))
# Linux starts a child's peak memory at its parent's, so a small process stands in between.
LAUNCHER = """
import resource, subprocess, sys, time
start = time.perf_counter()
subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, check=True)
print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * 1024)
"""


def measure(command, folder, **environment):
    """Seconds and peak bytes."""
    launch = [sys.executable, "-c", LAUNCHER, *map(str, command)]
    output = subprocess.check_output(launch, cwd=folder, env=os.environ | environment)
    return tuple(map(float, output.split()))
