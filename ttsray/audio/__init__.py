"""Decode, resample, measure and slice audio."""
