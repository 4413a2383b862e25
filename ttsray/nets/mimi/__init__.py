"""Kyutai's Mimi codec. Weights are named as in the checkpoint that the transformers library reads."""
