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
  - numpy>=2.0,<2.5
  - biom-format
  - bokeh
  - filelock
  - lark
  - matplotlib-base
  - openpyxl
  - prometheus_client
  - psutil
  - python-xxhash
  - rdkit
  - rich
  - s3fs
  - scikit-learn
  - tqdm
  - typer
  - pip
  - pip:
      - --editable .
