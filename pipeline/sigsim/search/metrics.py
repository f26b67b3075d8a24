"""Metrics by name: sigsim's, and the user's own."""

from sigsim.errors import InputError, require_choice, require_flag, shortened
from sigsim_kernels.expressions import parse
from sigsim_kernels.metrics import METRICS, Formula, Metric

DISTANCE = "braycurtis"

_registered: dict[str, Metric] = {}  # a search carries its metric, so workers need none of these


def register_metric(name: str, formula: str, *, presence: bool = False) -> None:
    """Let `metric=name` score by a formula, such as "I / min(Q, T)", in this process.

    I is sum(min(query, target)), Q is sum(query) and T is sum(target). The formula is parsed, never
    run. It may hold numbers, + - * / **, sqrt, abs, min, max, log and exp. Higher is closer, and a
    result that is not finite scores 0. Registering a name again replaces its formula.

    presence: count every value that is not zero as 1.
    """
    if not isinstance(name, str) or not name.strip():
        raise InputError(f"a metric's name must be text, not {name!r}")
    if name in METRICS or name == DISTANCE:
        raise InputError(f"{name} is one of sigsim's metrics; choose another name")
    if not isinstance(formula, str):
        raise InputError(f"a formula is text such as 'I / min(Q, T)', not {type(formula).__name__}")
    require_flag("presence", presence)
    try:
        expression = parse(formula)
    except ValueError as error:
        raise InputError(f"the formula {shortened(formula)} cannot be used: {error}") from None
    _registered[name] = Metric(Formula.OWN, presence, expression=expression)


def metric_named(name: str) -> Metric:
    if name == DISTANCE:
        raise InputError(f"{DISTANCE} is a distance; use the metric dice, which is 1 minus it")
    known = _registered | METRICS
    require_choice("metric", name, known)
    return known[name]
