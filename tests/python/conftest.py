import os

import mlxcel
import pytest

from tests.cli.tiny import write_model

os.environ["MLXCEL_SDPA_DETERMINISTIC"] = "1"  # So that a reused prefix changes no rounding.


@pytest.fixture(scope="session")
def folder(tmp_path_factory):
    return write_model(tmp_path_factory.mktemp("models") / "tiny modèle")


@pytest.fixture(scope="session")
def model(folder):
    with mlxcel.Model(folder, threads=1, parallel=4) as opened:
        yield opened
