"""From a config and a starting checkpoint to a stage, refusing all that does not fit together."""

from dataclasses import dataclass, replace
from pathlib import Path

import torch
from torch import nn

from ..core.errors import CheckpointError, SettingsError
from ..core.files import sha256_of
from ..models import VQGAN, Architecture, Checkpoint, CodeFormer, InferenceDefaults, load_checkpoint
from ..models.checkpoint import Network
from .codebook_stage import CodebookStage, vqgan_checkpoint
from .config import Config
from .losses import ImageLoss
from .restorer_stage import EncoderCache, RestorerStage, learnt_parts
from .stage import Stage

TEACHER_FILE = "teacher.safetensors"


@dataclass(frozen=True, kw_only=True, slots=True)
class Sources:
    data: Path
    validation: Path | None = None
    init: Path | None = None
    teacher: Path | None = None
    backbones: Path | None = None
    vqgan_only: bool = False
    """Leave out `init`'s transformer and fusion."""

    encodings: EncoderCache | None = None
    """For Stage II runs that differ in their objective alone, and leave the encoder frozen."""

    def start(self) -> Checkpoint | None:
        init = load_checkpoint(self.init) if self.init else None
        if init and self.vqgan_only:
            return replace(vqgan_checkpoint(init.vqgan()), name=init.name, provenance=init.provenance)
        return init


def build_stage(config: Config, sources: Sources, init: Checkpoint | None, device: torch.device) -> Stage:
    architecture = _architecture(config, init)
    torch.manual_seed(config.seed)
    if config.stage == 1:
        vqgan = _place(init.vqgan() if init else VQGAN(architecture), device)
        image_loss = ImageLoss(config.picture, sources.backbones, device)
        return CodebookStage(config, vqgan, image_loss, seeded=init is not None)
    assert init is not None
    if config.objective.memory or init.architecture.memory:
        architecture = replace(architecture, memory=True)
    _check_parts(config, architecture, init)
    network, teacher = _restorer(config, architecture, init), _teacher(sources, init)
    return RestorerStage(
        config,
        _place(network, device),
        ImageLoss(config.picture, sources.backbones, device) if config.stage == 3 else None,
        _place(teacher, device),
        config.defaults or _inherited(init.defaults, config),
        sources.encodings,
    )


def _inherited(defaults: InferenceDefaults, config: Config) -> InferenceDefaults:
    """The old weights' threshold means nothing for the new, and w = 0 would leave Stage III's work unused."""
    unused = config.stage == 3 and not defaults.fidelity_weight
    return replace(
        defaults, vacuity_threshold=0.0, fidelity_weight=1.0 if unused else defaults.fidelity_weight
    )


def _place(network: Network, device: torch.device) -> Network:
    return network.train().to(device).to(memory_format=torch.channels_last)


def _architecture(config: Config, init: Checkpoint | None) -> Architecture:
    if init is None:
        if config.stage != 1:
            earlier = "Stage I" if config.stage == 2 else "Stage II"
            raise SettingsError(
                f"Stage {'I' * (config.stage or 0)} needs {earlier} weights. "
                f"Give --init a checkpoint, or the output folder of {earlier}."
            )
        if config.architecture is None:
            raise SettingsError("The config names no architecture, and there is no --init to take one from.")
        return config.architecture
    found = init.architecture
    if not found.layers and (config.stage == 3 or (config.stage == 2 and config.architecture is None)):
        raise CheckpointError(f"{init.name} is a VQGAN (Stage I), but this config needs Stage II weights.")
    wanted, sizes = config.architecture or found, ["patch", "widths", "codes", "code_dim"]
    if found.layers and config.stage != 1:
        sizes += ["dim", "heads", "layers", *(["fusion"] if found.fusion else [])]
    for size in sizes:
        if getattr(found, size) != getattr(wanted, size):
            raise CheckpointError(
                f"{init.name} does not match the config's architecture: "
                f"its {size} is {getattr(found, size)}, not {getattr(wanted, size)}."
            )
    return wanted


def _check_parts(config: Config, architecture: Architecture, init: Checkpoint) -> None:
    parts = set(learnt_parts(config))
    if not init.architecture.layers and not parts >= {"transformer", "head"}:
        raise SettingsError(f"{init.name} is a VQGAN (Stage I), so learn must name transformer and head.")
    if config.stage == 3 and not architecture.fusion:
        raise SettingsError(
            f"{init.name} has no fusion blocks. Name an architecture that has, for Stage III."
        )
    if config.objective.memory and "head" not in parts:
        raise SettingsError("objective.memory is a part of the head, so learn must name head.")
    if architecture.memory and (config.objective.tracking or "evidence" in parts):
        raise SettingsError("A memory head cannot be trained with objective.tracking or learn: evidence.")
    change = init.read_out, config.objective.read_out
    # Softmax logits serve as exp evidence, but only once something has trained their sum.
    adapts = change == ("softmax", "exp") and "evidence" in parts
    if "head" not in parts and change[0] != change[1] and not adapts:
        raise SettingsError(
            f"{init.name} is read with {init.read_out}, so learn must name head "
            f"for it to become {config.objective.read_out}."
        )
    if parts <= {"fusion", "generator"} and any(phase.picture_every != 1 for phase in config.phases):
        raise SettingsError("picture_every leaves steps without a picture, and learn names nothing for them.")


def _restorer(config: Config, architecture: Architecture, init: Checkpoint) -> CodeFormer:
    network = CodeFormer(architecture, config.objective.read_out)
    # New fusion blocks start as the identity, so that w changes nothing until Stage III has trained them.
    for name, parameter in network.fuse_convs_dict.named_parameters():
        if ".scale.2." in name or ".shift.2." in name:
            nn.init.zeros_(parameter)
    # These two load strictly, and the sizes agree, so only transformer, memory and fusion can be new.
    earlier = init.network() if init.architecture.layers else init.vqgan()
    network.load_state_dict(earlier.state_dict(), strict=False)
    return network


def _teacher(sources: Sources, init: Checkpoint) -> VQGAN:
    """The frozen VQGAN whose codes are the labels: the one named, the one that taught `init`, or its own."""
    path = sources.teacher
    if path is None and sources.init and (beside := sources.init.with_name(TEACHER_FILE)).is_file():
        path = beside if sha256_of(beside) == init.provenance.get("teacher_sha256") else None
    return load_teacher(path, init) if path else init.vqgan()


def load_teacher(path: Path, init: Checkpoint) -> VQGAN:
    teacher, codebook = load_checkpoint(path).vqgan(), init.vqgan().codebook
    # One of the two may have been saved in half precision.
    if teacher.codebook.shape != codebook.shape or not torch.allclose(teacher.codebook, codebook, 1e-3, 1e-4):
        raise CheckpointError(
            f"{path} has another codebook than {init.name}, so its codes are not the labels."
        )
    return teacher
