"""A package is used through its __init__."""

import ast
from pathlib import Path

import bayeskit

ROOT = Path(bayeskit.__file__).parent
# These load PyMC or Bambi, which the rest of their packages must be able to do without.
IMPORTED_BY_NAME = {
    "factories.regression.families",
    "factories.regression.likelihood",
    "model.user_model",
    "priors.pymc_reading",
    "priors.tensors",
}


def test_no_package_reaches_into_another():
    reached = set()
    for path in ROOT.rglob("*.py"):
        package = path.relative_to(ROOT).parts[0]
        for node in ast.walk(ast.parse(path.read_text("utf-8"))):
            if isinstance(node, ast.ImportFrom) and node.module.startswith("bayeskit."):
                parts = node.module.split(".")[1:]
                if len(parts) > 1 and parts[0] != package:
                    reached.add(".".join(parts))
    assert reached == IMPORTED_BY_NAME
