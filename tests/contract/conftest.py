import pytest

import torchsal
from tests.pictures import photographs
from torchsal.detectors.registry import DETECTORS


def pytest_generate_tests(metafunc):
    """A test that takes `name` runs on every detector with the capability that it `needs`."""
    if "name" in metafunc.fixturenames:
        needed = {mark.args[0] for mark in metafunc.definition.iter_markers("needs")}
        names = [name for name, cls in DETECTORS.items() if needed <= cls.capabilities]
        slow = {x for mark in metafunc.definition.iter_markers("slow_for") for x in mark.args}
        marked = [pytest.param(x, marks=pytest.mark.slow) if x in slow else x for x in names]
        metafunc.parametrize("name", marked)


@pytest.fixture(autouse=True)
def no_download(request):
    if "name" in request.fixturenames and request.getfixturevalue("name").endswith("-dino"):
        request.getfixturevalue("tiny_dino")


@pytest.fixture
def detector(name):
    return torchsal.create(name)


@pytest.fixture
def images(device):
    return photographs(40, 48)[:2].to(device)
