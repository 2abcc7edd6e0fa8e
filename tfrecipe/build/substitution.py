"""Take results from binary caches in place of building them."""

from concurrent.futures import ThreadPoolExecutor

import attrs

from tfrecipe.build.isolation import Isolation
from tfrecipe.build.plan import Plan, make_plan
from tfrecipe.sources.base import Context

_PARALLEL_DOWNLOADS = 4


def substitute(plan: Plan, isolation: Isolation, context: Context) -> Plan:
    """Download each result that a cache offers, and return the plan for the work that is left.

    A result that fails verification must be built after all. Its needs are then planned, and a cache
    may offer those in turn, so this repeats until nothing is on offer.
    """
    taken: set[str] = set()
    while offered := [step.entry for step in plan.missing if step.name in plan.in_cache]:
        with ThreadPoolExecutor(_PARALLEL_DOWNLOADS) as pool:
            try:
                arrived = list(pool.map(lambda entry: context.caches.take(entry, context), offered))
            except BaseException:
                context.network.cancelled.set()
                context.store.interrupted.set()
                raise
        taken.update(entry.key for entry, came in zip(offered, arrived, strict=True) if came)
        plan = make_plan(plan.lock, isolation, context, plan.options)
    names = frozenset(name for name in plan.present if plan.steps[name].entry.key in taken)
    return attrs.evolve(plan, substituted=names)
