"""The networks themselves. They import torch, NumPy and safetensors, and nothing else of this package."""
