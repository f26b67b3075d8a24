import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from sigsim.runtime.devices import this_machine

pytest.register_assert_rewrite("reference")
settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    max_examples=40,
    suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow],
)
settings.load_profile("seeded")


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and (problem := this_machine().problem):
        pytest.skip(f"needs a GPU: {problem}")


@pytest.fixture(params=["cpu", pytest.param("gpu", marks=pytest.mark.gpu)])
def device(request):
    return request.param


@pytest.fixture(scope="session")
def molecules():
    """Real fingerprints with RDKit's answers."""
    default = Path(__file__).resolve().parents[2] / "shared" / "data"
    folder = Path(os.environ.get("SIGSIM_TEST_DATA", default)) / "molecules"
    if not folder.is_dir():
        pytest.skip(f"the real data is not in {folder.parent}; set SIGSIM_TEST_DATA")
    return folder


@pytest.fixture
def cudf():
    module = pytest.importorskip("cudf", reason="needs cuDF")
    pytest.importorskip("dask_cudf", reason="needs Dask-cuDF")
    return module
