"""How surprising a pixel's filter responses are, summed over (B, K, H, W) to (B, 1, H, W)."""

from torch import Tensor

from torchsal.ops.dispatch import fused
from torchsal.ops.maps import histograms


@fused(cpu="responses:power_sum")
def power_sum(responses: Tensor, powers: Tensor, least: float) -> Tensor:
    """Each magnitude, taken as at least `least`, to its filter's entry of the (K,) `powers`."""
    logs = responses.abs().clamp_min_(least).log()
    return (logs * powers[:, None, None]).exp_().sum(1, keepdim=True)


@fused(cpu="responses:self_information")
def self_information(planes: Tensor, bins: int, least: float) -> Tensor:
    """-log(share + `least`) of each value in [0, 1], by a histogram of its plane."""
    places = (planes.flatten(2) * (bins - 1)).round_().long()
    shares = histograms(places, bins, planes.new_ones(())) / places.shape[2]
    information = -(shares + least).log()
    return information.gather(2, places).view(planes.shape).sum(1, keepdim=True)
