"""What the ops of the metrics share with their kernels."""

from torchsal.kernels.filter import Filter

LEVELS = 256
EPS = 2.0**-52  # MATLAB's eps, which the published definitions use
BETA_SQUARED = 0.3
#: A float this near a level, in levels, came from an 8-bit file.
ON_A_LEVEL = 1e-3

MIDDLE = 128  # a graded mask's object lies above this level
VOIDS = (220, 255)  # PASCAL VOC's outline: as a grey of its colour, and as an id

# The weighted F-measure blurs errors over a window of this radius ...
RADIUS, SIGMA = 3, 5
DEPENDENCY = Filter.gaussian(2 * RADIUS + 1, SIGMA)
# ... and weighs a false positive by 2 - 2^(-distance / HALVING) ...
HALVING = 5
# ... which from this distance on is 2 in float32.
REACH = 25 * HALVING

BORJI_STEPS = 10  # between the thresholds of Borji's AUC
