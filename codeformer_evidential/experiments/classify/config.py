"""Every key of an experiment's config."""

from dataclasses import dataclass, field, fields
from itertools import product
from math import isfinite
from typing import Literal

from ...core.errors import SettingsError
from ...core.options import check_options, option
from ...evidential.losses import Fit
from ...training.optimiser import Optimisation

Method = Literal[
    "softmax", "relu", "softplus", "selu", "exp", "gred-softplus", "gred-selu", "gred-exp",
    "bnn", "np", "enp", "etp",
]  # fmt: skip


@dataclass(frozen=True, kw_only=True, slots=True)
class Network:
    backbone: str = option("lenet", "lenet, resnet18, lstm, codeformer, or the name of a timm model.")
    widths: tuple[int, ...] = (20, 50)
    """LeNet's convolutions, each followed by pooling; or the LSTM's embedding and state."""

    kernel: int = option(5, "Side of LeNet's kernels.", low=1)
    padding: int = option(0, "Padding of LeNet's convolutions.", low=0)
    batch_norm: bool = option(False, "Normalise after each of them.")
    hidden: tuple[int, ...] = ()
    """Dense layers between the backbone and the logits."""

    dropout: float = option(0.0, "Share of the backbone's features dropped in training.", low=0, high=0.99)
    pretrained: bool = option(False, "Download the timm model's weights.")
    side: int | None = option(None, "Resize pictures to this for a timm model. Default: its own.", low=1)
    prompts: int = option(0, "Freeze the timm ViT, and learn this many tokens in each block.", low=0)
    prompts_from: int = option(0, "The first block that gets prompts.", low=0)
    weights: str = option("bundled", "The checkpoint whose transformer is the backbone codeformer.")
    teacher: str | None = option(None, "The Stage I weights that label faces. Default: weights.")

    def __post_init__(self) -> None:
        check_options(self)
        if not self.widths or min(self.widths + self.hidden) < 1:
            raise SettingsError("widths and hidden must list positive numbers.")
        if self.prompts and self.backbone in ("lenet", "resnet18", "lstm", "codeformer"):
            raise SettingsError(f"prompts needs a timm ViT, but the backbone is {self.backbone}.")
        if self.hidden and self.backbone == "codeformer":
            raise SettingsError("hidden must be empty for codeformer, whose own classifier is the start.")


@dataclass(frozen=True, kw_only=True, slots=True)
class Setting:
    """One row of the results."""

    method: Method
    fit: Fit
    kl_weight: float
    shots: int


@dataclass(frozen=True, kw_only=True, slots=True)
class Experiment:
    """The first five keys take one value or a list, and every combination is run."""

    method: tuple[Method, ...] = ("gred-exp",)
    fit: tuple[Fit, ...] = ("likelihood",)
    kl_weight: tuple[float, ...] = (1.0,)
    """λ₁, the weight of the incorrect-evidence term."""

    shots: tuple[int, ...] = (0,)
    """Training samples a class, drawn by the seed; 0 takes all."""

    seed: tuple[int, ...] = (0,)

    dataset: str = option("mnist", "The name of the data set's folder or .npz file under --data.")
    unfamiliar: tuple[str, ...] = ()
    """Data sets to tell from the test set, or noise, upside-down or covered."""

    test_on: Literal["test", "validation", "train"] = option("test", "validation: train's last sixth.")
    train_limit: int | None = option(None, "Train on this many samples, drawn by the seed.", low=1)
    test_limit: int | None = option(None, "Test on this many, evenly spaced.", low=1)

    network: Network = field(default_factory=Network)
    optimiser: Optimisation = field(default_factory=Optimisation)
    epochs: int = option(10, "Passes over the training samples.", low=1)
    batch: int = option(128, "Samples a step.", low=1)
    weight_decay: float = option(0.0, "Multiple of each weight that is added to its gradient.", low=0)
    kl_ramp: float = option(10.0, "Epochs over which λ₁ rises from 0.", low=0)
    prior_weight: float = option(1e-3, "Weight of the divergence from the memory's prior.", low=0)
    variational_weight: float = option(1.0, "Weight of the variational layers' divergence.", low=0)
    shift: int = option(0, "Move training pictures by up to this many pixels.", low=0)
    mirror: bool = option(False, "Mirror half of the training pictures.")
    adversarial: float = option(0.0, "Train on FGSM attacks of this ε, on the 0–1 scale.", low=0, high=1)

    draws: int = option(10, "Draws of the weights and the memory in a prediction.", low=1)
    attacks: tuple[float, ...] = ()
    """Test under FGSM at each of these ε."""

    corrupted: int = option(0, "Test this many pictures under each corruption and severity.", low=0)

    def __post_init__(self) -> None:
        check_options(self)
        for name in (*(each.name for each in fields(Setting)), "seed"):
            values = getattr(self, name)
            if not values or len(set(values)) < len(values):
                raise SettingsError(f"{name} must be one value, or a list of different ones.")
        for name in ("kl_weight", "shots", "seed", "attacks"):
            if not all(isfinite(value) and 0 <= value < 2**32 for value in getattr(self, name)):
                raise SettingsError(f"{name} is {list(getattr(self, name))}, but must be from 0 to 2³².")
        on_pixels = self.shift or self.mirror or self.adversarial or self.attacks or self.corrupted
        if on_pixels and self.network.backbone in ("lstm", "codeformer"):
            raise SettingsError(
                f"shift, mirror, adversarial, attacks and corrupted are not for {self.network.backbone}."
            )
        if any(self.shots) and self.network.backbone == "codeformer":
            raise SettingsError("shots is not for codeformer, where a face has 256 labels.")

    def settings(self) -> list[Setting]:
        combinations = product(self.shots, self.fit, self.kl_weight, self.method)
        return [Setting(method=m, fit=f, kl_weight=k, shots=s) for s, f, k, m in combinations]
