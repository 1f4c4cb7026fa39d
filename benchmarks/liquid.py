"""liquidSVM, which needs an environment of its own. It is AGPL, and never a dependency."""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

ENVIRONMENT = Path(__file__).parent.parent / ".tools" / "liquidsvm"
LONGEST = 600  # seconds; it cannot be timed on a sample of fits
SCRIPT = """
import json, sys, sysconfig, time
import numpy as np
sysconfig.get_config_vars()["SO"] = ".so"
from liquidSVM import mcSVM
data = np.load(sys.argv[1])
x, y, start = data["x"], data["y"].astype(float), time.perf_counter()
model = mcSVM(x, y, mcType="AvA_hinge", folds=5, threads=int(data["cores"]), scale=False,
              c_values=data["c"].tolist(), gammas=(data["gamma"] ** -0.5).tolist())
seconds = time.perf_counter() - start
labels = np.ravel(model.predict(data["probe"])).tolist() if len(data["probe"]) else []
print(json.dumps([seconds, labels]))
"""


def _python():
    python, ready = ENVIRONMENT / "bin" / "python", ENVIRONMENT / "ready"
    if not ready.exists():
        install = [python, "-m", "pip", "install", "--quiet"]
        uv = ENVIRONMENT.with_name("bin") / "uv"  # liquidSVM builds on no later Python
        subprocess.run([uv, "venv", "--clear", "--seed", "-p", "3.11", ENVIRONMENT], check=True)
        subprocess.run([*install, "setuptools<60", "wheel", "numpy<1.24"], check=True)
        subprocess.run([*install, "--no-build-isolation", "liquidSVM==1.0.1"], check=True)
        ready.touch()
    return python


def search(x, y, probe, c, gamma, cores):
    """Seconds for the grid on standardised `x`, and labels for `probe`; None if it gave up."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "data.npz")
        np.savez(path, x=x, y=y, probe=probe, c=c, gamma=gamma, cores=cores)
        command = [_python(), "-c", SCRIPT, path]
        try:
            done = subprocess.run(command, capture_output=True, text=True, timeout=LONGEST)
        except subprocess.TimeoutExpired:
            return None
    if done.returncode:
        print(f"liquidSVM failed: {done.stderr[-300:]}", file=sys.stderr)
        return None
    return json.loads(done.stdout.splitlines()[-1])
