"""The tuned path's error against plain torch in float64, on photographs, clean and noisy."""

import torch
from measure import machine, parser, verdict

import torchsal

MOST_MEAN_ERROR, MOST_ERROR = 0.002, 0.02
NOISES = (0, 0.24)


def main() -> None:
    options = parser(__doc__)
    options.add_argument("names", nargs="*", default=("mspca", "msnr", "object", "gaze"))
    options.add_argument("--count", type=int, default=100)
    arguments = options.parse_args()
    paths = sorted(arguments.images.glob("*.jpg"))[: arguments.count]
    print(f"{machine(arguments.device)}: the worst of {len(paths)} photographs")
    for name in arguments.names:
        detector, generator = torchsal.create(name), torch.Generator().manual_seed(0)
        for noise in NOISES:
            mean = largest = 0.0
            for path in paths:
                image = torchsal.io.read_image(path) / 255
                image = (image + noise * torch.randn(image.shape, generator=generator)).clamp(0, 1)
                image = image.to(arguments.device)
                errors = (detector(image) - detector(image.double())).abs()
                mean, largest = max(mean, errors.mean().item()), max(largest, errors.max().item())
            met = verdict(mean <= MOST_MEAN_ERROR and largest <= MOST_ERROR)
            print(f"{name:8} noise {noise:<5} mean {mean:.1e}  largest {largest:.1e}  {met}")


if __name__ == "__main__":
    main()
