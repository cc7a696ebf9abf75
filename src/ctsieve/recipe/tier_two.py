"""The recipe fields of views, networks and their training."""

from typing import Annotated, Literal, Self

from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt, model_validator

from ctsieve.recipe.fields import Fields

MAX_VIEWS = 2000
MAX_EXPERTS = 64

Layout = Literal["axial", "three-slice", "2.5d", "nine-plane", "3d"]
Share = Annotated[float, Field(ge=0, lt=1)]
Pixels = Annotated[int, Field(ge=8, le=256)]
Width = Annotated[int, Field(ge=1, le=8192)]
Widths = Annotated[tuple[Width, ...], Field(min_length=1, max_length=16)]
BatchSize = Annotated[int, Field(ge=2, le=4096)]
Stage = tuple[PositiveFloat, BatchSize, PositiveFloat]  # epochs, batch size, learning-rate factor


class ViewFields(Fields):
    """How a candidate is looked at. It has scales x shifts x turns views."""

    layout: Layout = "2.5d"
    view_pixels: Pixels = 32
    scales_mm: Annotated[tuple[PositiveFloat, ...], Field(min_length=1)] = (28.0, 20.0, 36.0, 46.0)
    shifts: PositiveInt = 5
    turns: PositiveInt = 5
    max_shift_mm: NonNegativeFloat = 1.5
    upright_share: Annotated[float, Field(ge=0, le=1)] = 0.0
    fovea: Share = 0.0
    native_pixels: bool = False
    interpolation: Literal["linear", "bspline"] = "linear"
    window_first: bool = False
    axial_from_mm: PositiveFloat | None = None

    @property
    def view_count(self) -> int:
        return len(self.scales_mm) * self.shifts * self.turns

    @model_validator(mode="after")
    def _views_are_possible(self) -> Self:
        if self.view_count > MAX_VIEWS:
            raise ValueError(f"scales x shifts x turns is {self.view_count}, above {MAX_VIEWS}")
        if self.native_pixels and self.layout not in ("axial", "three-slice"):
            raise ValueError("native_pixels needs the layout axial or three-slice")
        if self.native_pixels and self.fovea:
            raise ValueError("native_pixels are all alike: set fovea to 0")
        if self.native_pixels and len(self.scales_mm) > 1:
            raise ValueError("native_pixels has only one scale: give scales_mm one value")
        return self


class NetworkFields(Fields):
    """The network of one expert. `widths` lists each stage's channels; pooling ends a stage."""

    network: Literal["planes", "volume", "eun", "roth"] = "planes"
    widths: Annotated[tuple[Widths, ...], Field(min_length=1)] = ((16,), (32, 32), (48, 48), (64,))
    kernels: tuple[Annotated[int, Field(ge=1, le=15)], ...] = (3, 3, 3, 3)
    volume_widths: tuple[Width, Width, Width] = (24, 48, 64)
    hidden_units: Width = 96
    dropout: Share = 0.1
    crop_pixels: Pixels = 24
    ten_crop: bool = True


class ExpertFields(Fields):
    """How the negatives are shared among the experts (Eun et al., 4.1 and 5.2)."""

    experts: Annotated[int, Field(ge=1, le=MAX_EXPERTS)] | Literal["auto"] = 3
    split: Literal["autoencoder", "denoising", "features", "random", "all"] = "autoencoder"
    hard_share: Annotated[float, Field(gt=0, le=1)] = 1.0
    shared_trunk: bool = True
    pool_odds: bool = False
    min_category_share: Annotated[float, Field(ge=0, le=1)] = 0.2
    autoencoder_widths: Widths = (128,)
    code_size: Width = 32
    autoencoder_steps: PositiveInt = 400
    denoising_share: Share = 0.25
    scout_steps: PositiveInt = 2000


class ScheduleFields(Fields):
    """What the experts are shown, and how they are optimised."""

    steps: PositiveInt | Literal["epochs"] = 12_000
    batch_size: BatchSize = 32
    optimiser: Literal["adamw", "adam", "sgd", "muon"] = "adamw"
    learning_rate: PositiveFloat = 0.003
    weight_decay: NonNegativeFloat = 0.05
    schedule: Literal["cosine", "exponential", "stages"] = "cosine"
    decay_every_steps: PositiveInt = 500
    decay_factor: Annotated[float, Field(gt=0, le=1)] = 0.96
    stages: tuple[Stage, ...] = ()
    early_stopping: bool = True
    freeze_norm: bool = False
    balance: Literal["even", "natural"] = "even"
    negative_weight: PositiveFloat = 1.0
    lesion_copies: Annotated[int, Field(ge=1, le=MAX_VIEWS)] = 1
    copy_negatives: bool = False
    mirror: bool = True
    scale_jitter: Share = 0.15
    intensity_jitter: Share = 0.06
    noise_hu: NonNegativeFloat = 35.0
    blur_pixels: NonNegativeFloat = 0.8
    negative_zoom: Annotated[float, Field(ge=1, le=4)] = 1.0
    vary_tissue: bool = False
    label_smoothing: Annotated[float, Field(ge=0, lt=0.5)] = 0.0
    patch_share: Share = 0.5

    @model_validator(mode="after")
    def _schedule_is_whole(self) -> Self:
        if (self.schedule == "stages" or self.steps == "epochs") and not self.stages:
            raise ValueError("give stages, each as [epochs, batch size, learning-rate factor]")
        return self


class TierTwoFields(ViewFields, NetworkFields, ExpertFields, ScheduleFields):
    """How candidates are scored: by the mean over V views and K experts."""

    @property
    def takes_patches(self) -> bool:
        return self.network in ("planes", "volume") and self.patch_share > 0

    @model_validator(mode="after")
    def _network_fits_views(self) -> Self:
        if len(self.kernels) != len(self.widths) or any(size % 2 == 0 for size in self.kernels):
            raise ValueError("kernels needs one odd size for each stage of widths")
        if self.layout == "3d" and self.network not in ("volume", "roth"):
            raise ValueError("the layout 3d needs the network roth or volume")
        if self.layout != "3d" and (self.network == "volume" or self.vary_tissue):
            raise ValueError("the network volume and vary_tissue need the layout 3d")
        if self.network == "volume" and self.view_pixels % 8:
            raise ValueError("the network volume needs view_pixels to be a multiple of 8")
        if self.network == "roth":
            if [len(stage) for stage in self.widths[:2]] != [1, 1] or len(self.widths) != 3:
                raise ValueError("the network roth needs widths like [[64], [64], [64, 32]]")
            if self.crop_pixels > self.view_pixels:
                raise ValueError("crop_pixels is above view_pixels")
        elif self.view_pixels < 2 ** len(self.widths):
            raise ValueError("widths has more stages than view_pixels can be halved")
        if self.experts == "auto" and self.split in ("random", "all"):
            raise ValueError('experts = "auto" needs the split autoencoder, denoising or features')
        if self.hard_share < 1 and self.split == "all":
            raise ValueError("hard_share needs another split than all, such as random")
        return self
