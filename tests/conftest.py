import random

import pytest
import torch

import tvmlite

pytest.register_assert_rewrite("comparison")
# Some tests fork, which PyTorch's OpenMP threads do not survive.
torch.set_num_threads(1)


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)
    random.seed(0)


@pytest.fixture(autouse=True)
def sweeps_compare_something():
    from comparison import returned_in_sweeps

    returned_in_sweeps.clear()
    yield
    assert any(returned_in_sweeps) or not returned_in_sweeps, "every call of the sweep raised"


@pytest.fixture(params=[1, 2, 5], ids="{} threads".format)
def thread_count(request):
    before = tvmlite.get_num_threads()
    tvmlite.set_num_threads(request.param)
    yield request.param
    tvmlite.set_num_threads(before)
