"""The local page for proofreading a dataset. It needs no Ray and no model."""
