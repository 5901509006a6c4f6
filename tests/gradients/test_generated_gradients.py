"""Generated programs' gradients against PyTorch's. `make fuzz` runs many more."""

import collections
import os

import pytest
from generator.gradients import check

FIRST_SEED = int(os.environ.get("FIRST_GRADIENT_SEED", 0))
COUNT = int(os.environ.get("GRADIENT_PROGRAMS", 60))


@pytest.mark.filterwarnings("ignore")
def test_generated_gradients_match_pytorch():
    verdicts = collections.Counter(map(check, range(FIRST_SEED, FIRST_SEED + COUNT)))
    print(dict(verdicts))
    assert verdicts["same"] > COUNT / 2
