"""Which worker holds each resident partition, and which of them one task searches."""

from collections.abc import Mapping, Sequence

GROUP_SHARE = 4  # a task's partitions take at most 1/4 of its worker's memory


def even_holders(
    holders: Sequence[str], sizes: Sequence[int], capacities: Mapping[str, int]
) -> list[str]:
    """With few moves, so that each worker's share of the bytes follows its memory."""
    fill = sum(sizes) / sum(capacities.values())
    loads, surplus = dict.fromkeys(capacities, 0), []
    for number, (holder, size) in enumerate(zip(holders, sizes, strict=True)):
        if holder in loads and loads[holder] + size / 2 <= fill * capacities[holder]:
            loads[holder] += size
        else:
            surplus.append(number)
    targets = list(holders)
    for number in sorted(surplus, key=lambda each: -sizes[each]):
        # On a tie it stays where it is.
        _, _, worker = min((n / capacities[w], w != holders[number], w) for w, n in loads.items())
        targets[number], loads[worker] = worker, loads[worker] + sizes[number]
    return targets


def groups_of(
    holders: Sequence[str], sizes: Sequence[int], capacities: Mapping[str, int]
) -> list[list[int]]:
    """Few tasks, since each costs about 2 ms. Dask runs a task where its inputs are."""
    groups: list[list[int]] = []
    filling: dict[str, tuple[list[int], int]] = {}
    for number, (worker, size) in enumerate(zip(holders, sizes, strict=True)):
        group, held = filling.get(worker, ([], 0))
        if not group or held + size > capacities.get(worker, 0) // GROUP_SHARE:
            groups.append(group := [])
            held = 0
        group.append(number)
        filling[worker] = group, held + size
    return groups
