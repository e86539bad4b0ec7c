"""The old name, for `experiments.ablation`."""

from .restorer_stage import EncoderCache as Encodings

__all__ = ["Encodings"]
