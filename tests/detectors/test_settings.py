import re

import pytest

import torchsal


@pytest.mark.parametrize(
    ("name", "key", "value"),
    [
        ("mspca", "patch_sizes", ()),
        ("mspca", "patch_sizes", (10, 0)),
        ("mspca", "num_components", 2.5),
        ("mspca", "num_neighbors", -1),
        ("mspca", "whiten", "no"),
        ("mspca", "interpolation", "cubic"),
        ("mspca", "max_size", 0),
        ("mspca", "std", (1, 0, 1)),
        ("mspca", "mean", (0.5, 0.5)),
        ("mspca", "backend", "triton"),
        ("msnr", "levels", 13),
        ("msnr", "num_samples", 0),
        ("msnr", "wavelet", "morl"),
        ("msnr", "window", 4),
        ("msnr", "sigma", float("nan")),
        ("msnr", "bands", "low"),
        ("msnr", "channel_weights", (0, 0, 0)),
        ("msnr", "seed", None),
    ],
)
def test_bad_settings_fail_in_the_constructor(name, key, value):
    with pytest.raises(ValueError, match=f"{key}.*{re.escape(repr(value))}"):
        torchsal.create(name, **{key: value})
