"""Where the iterative methods stop. Their ops and the CPU and CUDA kernels share these."""

# Lanczos: a Ritz pair has converged when its residual is this share of its eigenvalue ...
RESIDUAL = 1e-4
# ... or of this share of the largest eigenvalue, under which float32 resolves little.
SMALLEST_ENERGY = 1e-6
# A step this short beside the energy found so far has left the range of the matrix.
BREAKDOWN = 1e-9

# Energies under this share of the largest, or this much an entry, are float32 rounding.
RELATIVE_FLOOR = 1e-8
ENTRY_FLOOR = 1e-13

# Conjugate gradients: they stop when the residual is this share of the source ...
SOLVED = 3e-4
# ... or at energies that lie within this share of each other, which are tied.
TIE = 1e-7

# Nearest sum: the relative width of the bounds between which the sum is interpolated.
SUM_BOUNDS = 1e-3

# Rarity: the landmarks' density may be off at any sample by this share of the density's range.
LANDMARK_ERROR = 5e-4
# Below this share of the samples' mean rarity, their kernel matrix is float32 rounding.
KERNEL_NOISE = 1e-5
# With more landmarks than this, the samples themselves are used.
MOST_LANDMARKS = 128
# Each window size is compiled on its own, unrolled. Larger ones are left to plain torch.
LARGEST_WINDOW = 7

# Wavelet details: stands in for a pseudo-inverse where a channel is empty, as in a grey image.
RIDGE = 1e-10


def most_lanczos_steps(length: int, width: int, count: int) -> int:
    """Enough to exhaust a small matrix, and to separate the crowded eigenvalues of pure noise."""
    return min(2 * length + 2, width, 96 + 8 * count)
