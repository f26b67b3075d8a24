"""From a Dask frame to hits, and to scores joined with their metadata, on a local cluster.

With RAPIDS the frame is Dask-cuDF and the cluster has a worker on each GPU. Without it, the same
calls run on pandas and the CPU.

    python workflows/score_and_join.py OUTPUT_FOLDER
"""

import sys
from importlib.util import find_spec
from pathlib import Path

import dask.dataframe as dd
import pandas as pd
from sklearn.datasets import load_digits

import sigsim


def main(folder: Path) -> None:
    images, digits = load_digits(return_X_y=True)
    folder.mkdir(parents=True, exist_ok=True)
    table = pd.DataFrame({"image": range(len(images)), "digit": digits, "ink": list(images)})
    table.to_parquet(folder / "digits.parquet")
    query = images[0]

    with sigsim.connect() as client:
        print(f"dashboard at {client.dashboard_link}")
        if find_spec("dask_cudf") and sigsim.from_array(query).device == "gpu":
            import dask_cudf

            frame = dask_cudf.read_parquet(folder / "digits.parquet")
        else:
            frame = dd.read_parquet(folder / "digits.parquet")
        library = sigsim.from_frame(frame, signature="ink", id="image").persist()
        print(library.search(query, k=5, columns=["digit"]))

        scores = library.join(library.score(query), names=["similarity"])
        scores.to_parquet(folder / "scores", write_index=False)
        print(scores.groupby("digit")["similarity"].mean().compute().sort_index())


if __name__ == "__main__":  # workers import this file again
    main(Path(sys.argv[1]))
