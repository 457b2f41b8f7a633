"""What the optical flow and its kernel share."""

PATCH = 8  # the side of a patch, in pixels
#: What a flow costs for each pixel by which it differs from a neighbour's, and up to how many.
ROUGHNESS, BREAK = 0.005, 3.0
#: In a Lucas-Kanade step: how firmly a flow stays, and how firmly a like neighbour draws it.
INERTIA, PULL = 0.05, 0.3
