"""Compile every CUDA file with NVRTC for each supported architecture. Needs no GPU."""

import sys
from concurrent.futures import ThreadPoolExecutor
from importlib.resources import files
from itertools import product

import numpy as np
from cuda.bindings import nvrtc

from sigsim_kernels.cuda import programs
from sigsim_kernels.expressions import parse
from sigsim_kernels.metrics import METRICS, Formula, Metric, Scoring

ARCHITECTURES = ("sm_75", "sm_80", "sm_90", "sm_100")
# Unoptimized code is four times as quick to make, and is still assembled for the architecture.
QUICKLY = ["--Ofast-compile=max"]
U8, U16, U64, I32, I64, F32, F64 = map(np.dtype, ("u1", "u2", "u8", "i4", "i8", "f4", "f8"))
PACKED, DENSE = programs.Stored("PACKED", np.dtype("u4")), programs.Stored("DENSE", F32)
CSR = programs.Stored("CSR", U16, U64)
LAGGED = Scoring(METRICS["xcorr"], absolute=True)
EVERY_OPERATION = "-I**2 / max(Q, +T)**0.3 + min(log(I), exp(Q)) * abs(sqrt(T) - 1.5)"
OWN = Scoring(Metric(Formula.OWN, expression=parse(EVERY_OPERATION)))
PROGRAMS = [
    programs.BIT_POPCOUNT,
    programs.KEEP_BEST,
    programs.LEAST_SHARED,
    programs.SUMS_IN_ORDER,
    programs.level_bits(U16, U64),
    programs.bit_planes(8, 6, halved=True, rounded=True),
    programs.bit_planes(71, 16, halved=False, rounded=False),
    *(programs.bit_filter(c, programs.filter_query_tiles(c, 1000)) for c in (1, 8, 64)),
    *map(programs.score_survivors, (None, (U8, U64))),
    programs.dense_tiles(programs.tile_shape(1000), U8, 4, weighted=False),
    programs.dense_tiles(programs.tile_shape(50), F32, 1, weighted=False),
    programs.dense_tiles(programs.tile_shape(1), F64, 1, weighted=True),
    *(programs.sparse_rows(*types) for types in ((U8, U16, I32), (I64, U64, I64), (F32, U16, F64))),
    programs.general(PACKED, F64).for_scoring(OWN),
    programs.general(DENSE, F64).for_scoring(LAGGED),
    programs.general(CSR, I64),
    programs.centred_rows(F64, centred=True, weighted=False),
    *map(programs.survey, (U8, F32)),
    programs.unit_rows(DENSE, np.dtype("f2"), centred=True, weighted=False),
    programs.unit_rows(PACKED, F32, centred=False, weighted=True),
    programs.correlate(DENSE, centred=True, weighted=False, estimated=False),
    programs.correlate(CSR, centred=True, weighted=True, estimated=True).for_scoring(LAGGED),
    programs.SUM_UNITS,
    *(programs.gradient(stored, 1024, squared=False) for stored in (PACKED, DENSE, CSR)),
    programs.gradient(PACKED, 10_000, squared=True),
]
USERS_KERNEL = (
    '#define T float\nextern "C" __global__ void own(const T* __restrict__ x, void* y, long n) {}'
)
FROM_SM_80 = [programs.dense_tiles(programs.tile_shape(1000), F32, 2, weighted=False)]
FOR_HOPPER = [programs.hopper_filter(chunks) for chunks in (1, 8, 32)]


def complaint(name: object, source: str, architecture: str) -> str:
    """The compiler's errors and warnings, or nothing."""
    _, handle = nvrtc.nvrtcCreateProgram(source.encode(), b"kernel.cu", 0, [], [])
    hurry = QUICKLY * (architecture in ARCHITECTURES)  # `wgmma` draws warnings unless it is inlined
    options = [o.encode() for o in (*programs.COMPILER_OPTIONS, *hurry, f"-arch={architecture}")]
    (status,) = nvrtc.nvrtcCompileProgram(handle, len(options), options)
    log = b" " * nvrtc.nvrtcGetProgramLogSize(handle)[1]
    nvrtc.nvrtcGetProgramLog(handle, log)
    text = log.decode().strip("\0 \n")
    failed = text or status != nvrtc.nvrtcResult.NVRTC_SUCCESS
    return f"{name} for {architecture}: {status.name}\n{text}" if failed else ""


def main() -> int:
    names = (path.name for path in files("sigsim_kernels.cuda").iterdir())
    sources = {name.removesuffix(".cu") for name in names if name.endswith(".cu")}
    unlisted = sources - {program.name for program in PROGRAMS + FOR_HOPPER} - {"parameters"}
    pairs = [*product(PROGRAMS, ARCHITECTURES), *product(FROM_SM_80, ARCHITECTURES[1:])]
    pairs += product(FOR_HOPPER, ["sm_90a"])
    jobs = [(program, program.source(), architecture) for program, architecture in pairs]
    jobs.append(("parameters", programs.with_parameter_probe(USERS_KERNEL, "own"), "sm_75"))
    with ThreadPoolExecutor() as pool:
        complaints = [text for text in pool.map(lambda job: complaint(*job), jobs) if text]
    complaints += [f"{name}.cu is missing from PROGRAMS" for name in sorted(unlisted)]
    print("\n".join(complaints) or f"compiled {len(sources)} CUDA files in {len(jobs)} variants")
    return bool(complaints)


if __name__ == "__main__":
    sys.exit(main())
