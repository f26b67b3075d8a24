import ast
import logging
import os
import sys
from contextlib import ExitStack
from functools import partial
from http.server import ThreadingHTTPServer
from pathlib import Path
from threading import Thread

import dask
import dask.dataframe as dd
import pytest
from hypothesis import HealthCheck, settings

import sigsim
from sigsim.cli.app import main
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


def real_data(name):
    """Real signatures with a peer's answers."""
    default = Path(__file__).resolve().parents[2] / "shared" / "data"
    folder = Path(os.environ.get("SIGSIM_TEST_DATA", default)) / name
    if not folder.is_dir():
        pytest.skip(f"the real data is not in {folder.parent}; set SIGSIM_TEST_DATA")
    return folder


@pytest.fixture
def molecules():
    return real_data("molecules")


@pytest.fixture
def microbiome():
    return real_data("microbiome")


@pytest.fixture
def sketches():
    return real_data("sketches")


@pytest.fixture
def waveforms():
    return real_data("waveforms")


@pytest.fixture
def rdkit():
    return pytest.importorskip("rdkit.Chem", reason="needs RDKit")


@pytest.fixture
def biom():
    return pytest.importorskip("biom", reason="needs biom-format")


@pytest.fixture
def sourmash():
    return pytest.importorskip("sourmash", reason="needs sourmash")


@pytest.fixture
def read(tmp_path):
    """Save text or bytes under a name, and open it."""

    def read(contents, name="a.csv", **options):
        (tmp_path / name).write_bytes(contents.encode() if isinstance(contents, str) else contents)
        return sigsim.read(tmp_path / name, **{"device": "cpu", **options})

    return read


@pytest.fixture
def command(monkeypatch, capfd, tmp_path):
    """Run a command line in this process: its status, standard output and standard error."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("warnings.showwarning", None)
    for setting in ("handlers", "propagate", "level"):  # restored afterwards
        log = logging.getLogger("sigsim")
        monkeypatch.setattr(log, setting, getattr(log, setting))

    def run(line, *more):
        monkeypatch.setattr(sys, "argv", ["sigsim", *line.split(), *map(str, more)])
        with pytest.raises(SystemExit) as stopped:
            main()
        return stopped.value.code, *capfd.readouterr()

    return run


@pytest.fixture
def serve():
    """Serve a folder by a kind of `SimpleHTTPRequestHandler`, and give the site's URL."""
    pytest.importorskip("aiohttp", reason="fsspec needs aiohttp for the web")

    def serve(handler, folder):
        server = ThreadingHTTPServer(("127.0.0.1", 0), partial(handler, directory=folder))
        servers.enter_context(server)
        Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        servers.callback(server.shutdown)
        return f"http://127.0.0.1:{server.server_port}"

    with ExitStack() as servers:
        yield serve


@pytest.fixture
def syntax_trees(monkeypatch):
    """The texts that `ast` parses. Before Python 3.11.8, that is unsafe in two tasks at once."""
    texts, parse = [], ast.parse
    monkeypatch.setattr(
        ast, "parse", lambda text, *more, **named: texts.append(text) or parse(text, *more, **named)
    )
    return texts


@pytest.fixture
def cudf():
    module = pytest.importorskip("cudf", reason="needs cuDF")
    pytest.importorskip("dask_cudf", reason="needs Dask-cuDF")
    return module


@pytest.fixture(
    params=[
        "pandas",
        "dask",
        *(pytest.param(name, marks=pytest.mark.gpu) for name in ("cudf", "dask_cudf")),
    ]
)
def as_frame(request):
    def convert(frame):
        if "cudf" in request.param:
            frame = request.getfixturevalue("cudf").from_pandas(frame)
        with dask.config.set({"dataframe.convert-string": False}):
            return dd.from_pandas(frame, 3, sort=False) if "dask" in request.param else frame

    return convert


@pytest.fixture
def ml_device(device):
    """For stages that fit with scikit-learn on the CPU, and with cuML on the GPU."""
    if device == "gpu":
        pytest.importorskip("cuml", reason="needs cuML")
    return device


@pytest.fixture(scope="session")
def digits():
    """1,797 rows of 64 counts, and their labels."""
    from sklearn.datasets import load_digits

    images, labels = load_digits(return_X_y=True)
    return images.astype("uint8"), labels
