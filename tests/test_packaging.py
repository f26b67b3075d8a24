import tomllib
from itertools import chain

from manual import ROOT

CONDA_NAMES = {
    "dask[array,dataframe,distributed]": "dask",
    "matplotlib": "matplotlib-base",
    "prometheus-client": "prometheus_client",
    "sourmash": "sourmash-minimal",
    "xxhash": "python-xxhash",
}


def test_the_conda_environment_has_every_dependency_at_its_floor():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    extras = (project["optional-dependencies"][name] for name in ("bio", "chem", "plot", "s3"))
    environment = (ROOT / "environment.yml").read_text()
    for requirement in chain(project["dependencies"], *extras):
        name, floor = requirement.split(">=")
        assert f"- {CONDA_NAMES.get(name, name)}>={floor}" in environment
