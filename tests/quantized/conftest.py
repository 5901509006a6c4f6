import pytest

pytest.register_assert_rewrite("quantizing")


def pytest_itemcollected(item):
    item.add_marker(pytest.mark.filterwarnings("ignore::UserWarning", "ignore::DeprecationWarning"))
