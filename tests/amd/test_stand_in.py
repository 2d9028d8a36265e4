"""The product's own tests, with an AMD card that is the stand-in."""

import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
BRIEF = ["kernels/test_example_kernels.py", "models/test_use.py"]
MORE = [
    "kernels/test_calls.py",
    "kernels/test_checks.py",
    "kernels/test_races.py",
    "kernels/test_unassigned.py",
    "models/test_attention_spellings.py",
    "python/test_interface.py",
    "python/test_properties.py",
]


@pytest.mark.parametrize(
    ("disabled", "files"), [("", BRIEF + MORE), ("pm4", BRIEF)], ids=["PM4", "AQL"]
)
def test_convolutions_kernels_streams_and_models(
    run, on_stand_in, tmp_path_factory, disabled, files
):
    result = run(
        *[sys.executable, "-m", "pytest", "--devices=amd", "-k", "amd", "--capture=sys"],
        f"--basetemp={tmp_path_factory.mktemp('inner')}",
        *(ROOT / "tests" / file for file in files),
        env={**on_stand_in, "SPORKLE_DISABLE": disabled},
    )
    assert "the stand-in for KFD" not in result.stderr
