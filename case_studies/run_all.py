"""Run every case study. They share one process, and so their compiled models."""

import runpy
from pathlib import Path

from showing import OUTPUT

for script in sorted(OUTPUT.parent.glob("*.py")):
    if script.name not in (Path(__file__).name, "showing.py"):
        print(f" {script.stem} ".center(80, "="), end="\n\n")
        runpy.run_path(str(script), run_name="__main__")
print(f"The figures and reports are in {OUTPUT}")
