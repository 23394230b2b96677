import pytest
from product import Server


def pytest_addoption(parser):
    parser.addoption("--requests", type=int, default=160, help="the size of the stress test")
    parser.addoption("--clients", type=int, default=32, help="its concurrent clients")
    parser.addoption("--screenshots", help="a folder for pictures of the chat page")
    parser.addoption("--hybrid", help="a GDN hybrid, for the test of an agent's turns")
    parser.addoption("--hybrid-template", help="its published chat template")


@pytest.fixture(scope="session")
def server():
    with Server("--parallel", 8) as running:
        yield running
