"""Many short rows in few dimensions, with their distances nearly kept."""

from torch import Tensor

from torchsal.ops.dispatch import fused
from torchsal.ops.pca import leading_components


@fused(cpu="gram:leading_subspace")
def leading_subspace(rows: Tensor, count: int) -> Tensor:
    """`leading_components` of tall rows, for a use that does not whiten them.

    Its kernel may mix up axes with under a millionth of the first's energy.
    """
    return leading_components(rows, count)
