"""What the soft superpixel ops and their kernels share."""

#: A pixel's share falls by a factor e at this distance from a centre, in Lab units and in cells.
COLOR_STEP, CELL_STEP = 6.0, 0.4
#: Every pixel gives this much to its own cell's superpixel, so that none is ever empty.
HOME_SHARE = 1e-3
