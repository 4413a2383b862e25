"""Recipe parts that turn audio into columns. These modules import torch only when a model is loaded."""
