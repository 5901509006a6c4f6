"""Runs the benchmarks of docs/performance.md, each in its own process, and redraws the chart."""

import subprocess
import sys
from pathlib import Path

COMMANDS = [
    "race.py loops memory networks --chart ../docs/speed.svg",
    "race.py networks --threads 1",
    "race.py batches",
    "race.py more_loops more_networks trained",
    "limit.py",
    "operators.py",
    "operators.py --more",
    "quantized_models.py",
    "silero.py",
    "minilm.py",
    "potentials.py",
    "exported_models.py ../build/exported",
    "overhead.py",
    "reorder.py",
    "network_costs.py",
    "spellings.py",
    "deployment.py",
    "compile_time.py",
    "compile_scaling.py",
    "load_scaling.py",
]


def main() -> int:
    failures = 0
    for command in COMMANDS:
        print(f"\n$ python {command}", flush=True)
        finished = subprocess.run([sys.executable, *command.split()], cwd=Path(__file__).parent)
        failures += finished.returncode != 0
    return failures


if __name__ == "__main__":
    sys.exit(main())
