# SPDX-License-Identifier: MIT
"""The parts of gpuvec.torch.EmbeddingCollection."""
