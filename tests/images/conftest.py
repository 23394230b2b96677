import pytest


def pytest_addoption(parser):
    parser.addoption("--device", default="cpu", help="for test_twins.py; default %(default)s")


@pytest.fixture(scope="session")
def device(request):
    return request.config.getoption("--device")
