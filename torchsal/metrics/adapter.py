"""The accumulators as `torchmetrics` metrics. Only a program that has imported it gets here."""

from functools import cache
from typing import Any

import torch.distributed as dist
from torch import Tensor, nn
from torchmetrics import Metric
from torchmetrics.utilities import dim_zero_cat

from torchsal import distributed
from torchsal.metrics.scores import NOTHING_SCORED, Scores, Statistics


class ScoresMetric(Scores, Metric):
    """Keeps each statistic as a state, which torchmetrics resets, moves, shares and gathers."""

    is_differentiable = False
    full_state_update = False

    def add(self, statistics: Statistics) -> None:
        for name, values in statistics.items():
            getattr(self, name).append(values.to(self.device))

    def statistics(self) -> Statistics:
        if not self.update_called:
            raise ValueError(NOTHING_SCORED)
        return {name: dim_zero_cat(x).cpu() for name, x in self.metric_state.items() if len(x)}

    @property
    def update_called(self) -> bool:
        """Whether there are images, which `add` and other ranks bring too."""
        return any(map(len, self.metric_state.values()))

    def __reduce__(self) -> tuple[Any, ...]:
        # Pickle cannot find a class that was made at run time.
        return _blank, (type(self).__base__,), self.__getstate__()


def become_metric(scores: Any) -> None:
    """Make an empty accumulator a `Metric`, which for now keeps to its own process."""
    if not isinstance(scores, ScoresMetric):
        scores.__class__ = _metric_class(scores.__class__)
    Metric.__init__(scores, dist_sync_fn=_gather, compute_with_cache=False)
    scores.distributed_available_fn = None
    for name in scores._STATISTICS:
        scores.add_state(name, [], dist_reduce_fx="cat")


def _join_the_ranks(parent: nn.Module, name: str, module: nn.Module | None) -> None:
    # Only in a collection or a model does `compute` wait for the other ranks. One that stands
    # alone may be rank 0's own, and must not hang because something imported torchmetrics.
    if isinstance(module, ScoresMetric):
        module.distributed_available_fn = distributed.joined


nn.modules.module.register_module_module_registration_hook(_join_the_ranks)


@cache
def _metric_class(plain: type) -> type:
    return type(plain.__name__, (plain, ScoresMetric), {"__module__": plain.__module__})


def _blank(plain: type) -> object:
    return object.__new__(_metric_class(plain))


def _gather(values: Tensor, group: Any = None) -> list[Tensor]:
    # As objects: a rank that had no batch knows neither their dtype nor their width.
    shards: list[Any] = [None] * dist.get_world_size(group)
    dist.all_gather_object(shards, values.cpu(), group)
    return shards
