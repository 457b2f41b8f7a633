"""Stand-ins for devices that the tests cannot have."""

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves


class NoFloat64(TorchDispatchMode):
    """As Apple's MPS."""

    def __torch_dispatch__(self, op, types, arguments=(), keywords=None):
        result = op(*arguments, **keywords or {})
        if any(torch.is_tensor(x) and x.dtype == torch.float64 for x in tree_leaves(result)):
            raise TypeError(f"{op} needs float64")
        return result
