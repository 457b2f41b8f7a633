"""Saliency in video: cuts, motion, and a figure that is followed. See docs/video.md."""
