"""What the ops that find a figure among regions share with their kernels."""

#: Added to a squared distance, to keep its root's gradient finite between equal nodes.
LEAST_SQUARED_STEP = 1e-4
#: Added to a region's density in a sample.
LEAST_DENSITY = 1e-6
#: Added to sizes and variances that could vanish.
TINY = 1e-3
#: The image's border fades over this share of its side.
BORDER = 0.02
#: A region on the bottom's diagonal, as in a flat corner, counts as a side despite rounding.
CORNER_SLACK = 1e-5
