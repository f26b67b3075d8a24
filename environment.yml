# For RAPIDS users: conda env create --file environment.yml, from this folder.
name: sigsim
channels:
  - rapidsai
  - conda-forge
  - nodefaults
dependencies:
  - python=3.12
  - cuda-version=13.0 # or 12.9, for a CUDA 12 driver
  - cudf=26.10
  - cuml=26.10
  - dask-cuda=26.10
  - dask-cudf=26.10
  - cupy>=14.2
  # All that pyproject.toml needs, at its floors, so that pip replaces none of conda's packages.
  - bokeh>=3.1
  - dask>=2026.7.1
  - filelock>=3.25
  - fsspec>=2024.6
  - lark>=1.2
  - numba>=0.61
  - numpy>=2.0,<2.5
  - openpyxl>=3.1
  - pandas>=2.2
  - prometheus_client>=0.20
  - psutil>=5.9
  - pyarrow>=19.0.1
  - python-xxhash>=3.4
  - rich>=13
  - scikit-learn>=1.5
  - scipy>=1.13
  - tqdm>=4.66
  - typer>=0.18
  # The extras bio, chem, plot and s3.
  - biom-format>=2.1.16
  - matplotlib-base>=3.8
  - rdkit>=2024.9
  - s3fs>=2025.3
  - sourmash-minimal>=4.9
  - pip
  - pip:
      - --editable .
