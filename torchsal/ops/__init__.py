"""Batched torch operations that the detectors share. Plain torch defines every result."""
