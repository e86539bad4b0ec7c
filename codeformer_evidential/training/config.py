"""Every key of a training config. Where a value is a list of draws, repeating an entry makes it likelier."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from ..core.config import read_settings
from ..core.errors import SettingsError
from ..core.files import shipped
from ..core.options import check_options, option, require
from ..data.presets import KINDS
from ..evidential import ReadOut
from ..evidential.losses import Fit
from ..models import BUNDLED, OFFICIAL, TINY, Architecture, InferenceDefaults
from .optimiser import Optimisation

Part = Literal["encoder", "transformer", "head", "evidence", "fusion", "generator"]
_ARCHITECTURES = {"official": OFFICIAL, "bundled": BUNDLED, "tiny": TINY}


@dataclass(frozen=True, kw_only=True, slots=True)
class Objective:
    """The loss on predicted codes, in Stages II and III."""

    read_out: ReadOut = option("exp", "The evidence activation, or softmax for plain cross-entropy.")
    tracking: bool = option(False, "Teach vacuity the pixels' error, in place of the paper's objective.")
    memory: bool = option(
        False, "Add an Evidential Turing Process's memory, and train with its loss instead."
    )
    fit: Fit = option("likelihood", "The evidential loss.")
    kl_weight: float = option(1.0, "λ₁, the weight of the incorrect-evidence term.", low=0)
    kl_ramp: float = option(10.0, "Epochs over which that weight rises from 0.", low=0)
    correct_evidence: bool = option(True, "Add GRED's correct-evidence term.")
    weight: float = option(0.5, "Weight of all the above.", low=0)
    feature_weight: float = option(1.0, "Weight of the latent's squared distance to the true code.", low=0)

    def __post_init__(self) -> None:
        check_options(self)
        require(self.read_out == "exp" or not self.tracking, "tracking needs read_out: exp.")
        require(self.read_out == "exp" or not self.memory, "memory needs read_out: exp.")
        require(
            self.read_out != "relu" or not self.correct_evidence,
            "correct_evidence is not defined for relu. Set it to false.",
        )


@dataclass(frozen=True, kw_only=True, slots=True)
class PictureLoss:
    """The loss on pixels, in Stages I and III. It starts from L1, with weight 1."""

    lpips: float = option(0.0, "Weight of LPIPS (VGG).", low=0)
    resnet: float = option(0.0, "ResNet-18 features: gradient size as a multiple of L1 + LPIPS's.", low=0)
    dino: float = option(0.0, "DINOv2 features, likewise.", low=0)
    vgg: float = option(0.0, "LPIPS on a random 384×384 crop, likewise.", low=0)
    adversarial: float = option(0.0, "The GAN, likewise.", low=0)
    adversarial_from: float = option(0.0, "Share of the budget after which the GAN starts.", low=0, high=1)
    discriminator: tuple[int, ...] = (64, 128, 256, 512, 512)
    eyes_and_mouth: float = option(0.0, "Extra weight of all terms on eyes, glasses and teeth.", low=0)
    reaches_encoder: bool = option(False, "In Stage III, let it train the encoder through the fusion.")

    def __post_init__(self) -> None:
        check_options(self)
        require(min(self.discriminator, default=0) > 0, "discriminator must list positive widths.")
        require(len(self.discriminator) <= 8, "discriminator must list at most 8 widths.")


@dataclass(frozen=True, kw_only=True, slots=True)
class Codebook:
    """How Stage I learns the codes."""

    commitment: float = option(1.0, "Weight of the latent's squared distance to its code.", low=0)
    plain_steps: int = option(0, "Steps as a plain autoencoder, before the codes are seeded.", low=0)

    def __post_init__(self) -> None:
        check_options(self)


@dataclass(frozen=True, kw_only=True, slots=True)
class Augmentation:
    """Changes to the clean face. Half of all faces are also mirrored."""

    jitter: float = option(0.0, "Share of faces that are slightly moved and recoloured.", low=0, high=1)
    shift: float = option(
        0.0, "A further share, moved by whole pixels so that they stay sharp.", low=0, high=1
    )
    monochrome: float = option(0.0, "Share of faces that become grey or sepia.", low=0, high=1)

    def __post_init__(self) -> None:
        check_options(self)


@dataclass(frozen=True, kw_only=True, slots=True)
class Phase:
    """What Stages II and III draw from, during one stretch of the budget."""

    start: float = option(0.0, "Share of the budget after which it applies.", low=0, high=1)
    damage: tuple[str, ...] = ("heavy",)
    fidelity: tuple[float, ...] = (1.0,)
    top_t: tuple[int, ...] = (1,)
    picture_every: int = option(
        1, "Steps between picture losses; the rest learn codes from heavy damage.", low=0
    )

    def __post_init__(self) -> None:
        check_options(self)
        require(
            self.damage and set(self.damage) <= set(KINDS),
            f"damage is {list(self.damage)}, but must list some of {', '.join(KINDS)}.",
        )
        require(
            self.fidelity and all(0 <= w <= 2 for w in self.fidelity), "fidelity must list w from 0 to 2."
        )
        require(min(self.top_t, default=0) > 0, "top_t must list counts of at least 1.")


@dataclass(frozen=True, kw_only=True, slots=True)
class Config:
    stage: int | None = option(None, "1: VQGAN, 2: code prediction, 3: fusion.", low=1, high=3)
    architecture: Architecture | None = None
    learn: tuple[Part, ...] = ()

    steps: int | None = option(None, "Stop after this many steps.", low=1)
    minutes: float | None = option(None, "Stop after this much time, resumed runs included.", low=1e-3)
    batch: int = option(32, "Faces a step, over all processes.", low=1, high=2**16)
    samples: int | None = option(None, "Go round this many samples, each with fixed damage.", low=1)
    micro_batch: int = option(4, "Most faces a process takes at once; gradients accumulate.", low=1)
    precision: Literal["auto", "float32", "bfloat16"] = option("auto", "auto: bfloat16 where it is native.")
    compile: bool | None = option(None, "Use torch.compile. Default: on CUDA, if the budget repays it.")
    seed: int = option(0, "Seed of all that is random.", low=0, high=2**32 - 1)
    ema: float = option(0.995, "Decay of the weights' average, which is what is saved.", low=0, high=1)

    check_every: int = option(1000, "Steps between validations, each of which also saves.", low=1)
    check_minutes: float | None = option(None, "Validate after this much time too.", low=1e-3)
    validation_faces: int = option(32, "Faces to validate on.", low=1, high=1000)
    best_by: Literal["psnr", "perceptual", "vacuity_spearman"] = option("psnr", "What picks the best.")
    save_as: Literal["float32", "float16"] = option("float32", "Precision of the saved weights.")
    defaults: InferenceDefaults | None = None

    objective: Objective = field(default_factory=Objective)
    picture: PictureLoss = field(default_factory=PictureLoss)
    codebook: Codebook = field(default_factory=Codebook)
    optimiser: Optimisation = field(default_factory=Optimisation)
    discriminator_optimiser: Optimisation = field(default_factory=Optimisation)
    augment: Augmentation = field(default_factory=Augmentation)
    holes: float = option(
        0.0, "Share of faces with lost parts, painted magenta, to draw again.", low=0, high=1
    )
    phases: tuple[Phase, ...] = (Phase(),)

    def __post_init__(self) -> None:
        check_options(self)
        require(self.stage, "stage is missing. It must be 1, 2 or 3.")
        require(self.steps or self.minutes, "steps or minutes must set a budget.")
        starts = [phase.start for phase in self.phases]
        require(starts[:1] == [0] and starts == sorted(set(starts)), "phases must start at 0 and then rise.")
        if sizes := self.architecture:
            smallest = min(sizes.codes - 1, sizes.code_dim, sizes.dim, sizes.layers)
            require(smallest > 0, "architecture needs at least 2 codes, and sizes of at least 1.")
        self._check_stage()

    def _check_stage(self) -> None:
        require(self.stage != 1 or not self.learn, "learn is not for stage 1, which learns the whole VQGAN.")
        require(
            self.stage != 2 or not {"fusion", "generator"} & set(self.learn),
            "learn names fusion or generator, which stage 2 never runs.",
        )
        require(
            self.best_by != "vacuity_spearman" or (self.stage != 1 and self.objective.read_out != "softmax"),
            "best_by is vacuity_spearman, but this run trains no vacuity.",
        )
        features = self.picture.lpips or self.picture.resnet or self.picture.dino or self.picture.vgg
        require(
            self.best_by != "perceptual" or (self.stage != 2 and features),
            "best_by is perceptual, but this run has no picture.lpips, .resnet, .dino or .vgg.",
        )

    def phase_at(self, progress: float) -> Phase:
        return next(phase for phase in reversed(self.phases) if phase.start <= progress)


def find_configs(name: str) -> list[Path]:
    """One file, or a folder's three stages. What is not a path is looked up among the shipped configs."""
    built_in = shipped("configs")
    for path in (Path(name).expanduser(), built_in / name, built_in / f"{name}.yaml"):
        stages = [path / f"stage{number}.yaml" for number in (1, 2, 3)]
        if path.is_file():
            return [path]
        if all(stage.is_file() for stage in stages):
            return stages
    paths = (path for path in built_in.rglob("*.yaml") if path.parent.name != "classify")
    known = sorted(path.relative_to(built_in).with_suffix("").as_posix() for path in paths)
    raise SettingsError(
        f"{name} is neither a config file nor a folder with stage1.yaml to stage3.yaml. "
        f"Shipped: {', '.join([*_ARCHITECTURES, *known])}."
    )


def read_config(path: Path, overrides: Sequence[str] = ()) -> Config:
    return read_settings(path, Config, overrides, {"architecture": _ARCHITECTURES})


def read_stage(name: str, overrides: Sequence[str]) -> Config:
    """For commands that take one stage."""
    path, *others = find_configs(name)
    if others:
        raise SettingsError(f"{name} has three stages. Name one, such as {name}/stage2.")
    return read_config(path, overrides)
