"""`sigsim demo`"""

import time
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import sigsim
from sigsim.cli import options as shared
from sigsim.terminal import print_table

if TYPE_CHECKING:
    from sigsim import Signatures

DRUGS = {"aspirin": "CC(=O)Oc1ccccc1C(=O)O", "caffeine": "Cn1cnc2c1c(=O)n(C)c(=O)n2C"}
HITS = 4


class _Example(NamedTuple):
    title: str
    library: "Signatures"
    queries: "Signatures"
    where: str


def demo(device: shared.Device = "auto") -> None:
    """Search real public data: RDKit's NCI molecules, or else scikit-learn's digits."""
    title, library, queries, where = (_molecules if find_spec("rdkit") else _digits)(device)
    print(f"{len(library):,} {title}, on the {library.device.upper()}\n")
    print(f"    library.where({where!r}).search(queries, k={HITS}, columns={library.columns})\n")
    library = library.where(where).persist()
    library.search(queries, k=HITS)  # compiles the kernels
    start = time.perf_counter()
    hits = library.search(queries, k=HITS, columns=library.columns)
    seconds = time.perf_counter() - start
    print_table(list(hits.columns), hits.itertuples(index=False))
    print(f"\nExact Ruzicka scores against {len(library):,} rows in {1000 * seconds:.1f} ms.")


def _molecules(device: str) -> _Example:
    from rdkit import Chem, RDConfig, rdBase
    from rdkit.Chem import rdFingerprintGenerator, rdMolDescriptors

    lines = Path(RDConfig.RDDataDir, "NCI", "first_5K.smi").read_text().splitlines()
    with rdBase.BlockLogs():
        parsed = [(*line.split(), Chem.MolFromSmiles(line.split()[0])) for line in lines]
    smiles, numbers, molecules = zip(*(row for row in parsed if row[2] is not None), strict=True)
    generator = rdFingerprintGenerator.GetMorganGenerator(radius=2, fpSize=1024)
    counts = generator.GetCountFingerprintAsNumPy
    masses = [round(rdMolDescriptors.CalcExactMolWt(molecule), 1) for molecule in molecules]
    library = sigsim.from_array(
        [counts(molecule) for molecule in molecules],
        ids=[f"NSC{number}" for number in numbers],
        metadata={"mass": masses, "smiles": smiles},
        device=device,
    )
    drugs = [counts(Chem.MolFromSmiles(each)) for each in DRUGS.values()]
    queries = sigsim.from_array(drugs, ids=list(DRUGS), device=device)
    title = "molecules of the US National Cancer Institute, as Morgan count fingerprints"
    return _Example(title, library, queries, "mass < 300")


def _digits(device: str) -> _Example:
    from sklearn.datasets import load_digits

    images, digits = load_digits(return_X_y=True)
    library = sigsim.from_array(images, metadata={"digit": digits}, device=device)
    queries = sigsim.from_array(images[:3], ids=[f"a {d}" for d in digits[:3]], device=device)
    title = "handwritten digits (Alpaydin and Kaynak, UCI), as 8 x 8 counts of ink"
    return _Example(title, library, queries, "id >= 3")
