import copy

import torch

import torchsal
from tests.pictures import photographs


def test_compiled_copies_each_keep_their_own_settings():
    original, image = torchsal.MultiscalePCA(), photographs(40, 48)[0]
    changed = copy.deepcopy(original)
    changed.num_components = 2
    for detector in original, changed:
        compiled = torch.compile(detector, fullgraph=True, backend="aot_eager")
        torch.testing.assert_close(compiled(image), detector(image))
    assert not torch.allclose(original(image), changed(image), atol=0.01)
