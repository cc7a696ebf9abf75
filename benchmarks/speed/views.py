"""Rendering 2.5D views, against SimpleITK's Resample on the same poses."""

from pathlib import Path

import numpy as np
import SimpleITK as sitk

from benchmarks.speed.row import Row, median_seconds
from ctsieve.core.scan import AIR_HU, Floats, Scan
from ctsieve.geometry import compiler
from ctsieve.recipe import Recipe, load_recipe
from ctsieve.views.poses import Poses, fixed_poses
from ctsieve.workers.threads import thread_count
from tests.rendering import render_views

CANDIDATES, BASELINE_CANDIDATES = 100, 3
X, Y, Z = np.eye(3)
PLANE_AXES = ((X, Y), (Y, Z), (X, Z))  # axial, sagittal, coronal: along columns, then down rows


def simpleitk_views(
    image: sitk.Image,
    centres_mm: Floats,
    poses: Poses,
    recipe: Recipe,
    interpolator: int = sitk.sitkLinear,
) -> Floats:
    """2.5D views in HU, as (N, V, 3, H, W), by one Resample for each plane."""
    pixels = recipe.view_pixels
    views = np.empty((len(centres_mm), len(poses), 3, pixels, pixels))
    identity = sitk.Transform()
    for n, v, plane in np.ndindex(views.shape[:3]):
        across, down = (poses.turns[v] @ axis for axis in PLANE_AXES[plane])
        step_mm = poses.scales_mm[v] / pixels
        corner = centres_mm[n] + poses.shifts_mm[v] - (across + down) * step_mm * (pixels - 1) / 2
        direction = np.column_stack([across, down, np.cross(across, down)])
        resampled = sitk.Resample(
            image,
            (pixels, pixels, 1),
            identity,
            interpolator,
            corner.tolist(),
            (step_mm,) * 3,
            direction.ravel().tolist(),
            AIR_HU,
            sitk.sitkFloat32,
        )
        views[n, v, plane] = sitk.GetArrayViewFromImage(resampled)[0]
    return views


def run(work: Path) -> list[Row]:
    rng, recipe = np.random.default_rng(0), load_recipe(scales_mm=(30, 35, 40, 45), max_shift_mm=3)
    image = sitk.GetImageFromArray(rng.integers(-1000, 400, (300, 512, 512), np.int16))
    image.SetSpacing((0.7, 0.7, 1.25))
    scan, poses = Scan.from_simpleitk(image), fixed_poses(recipe)
    centres_mm = rng.uniform(40, 320, (CANDIDATES, 3))
    few = centres_mm[:BASELINE_CANDIDATES]

    def baseline(threads: int) -> float:
        sitk.ProcessObject.SetGlobalDefaultNumberOfThreads(threads)
        seconds = median_seconds(lambda: simpleitk_views(image, few, poses, recipe))
        return len(few) * len(poses) / seconds

    def rate(centres: Floats, recipe: Recipe, worth_samples: float) -> float:
        compiler.WORTH_SAMPLES = worth_samples  # or the engine would change in mid-timing
        parts = np.array_split(centres, len(centres) // 10)  # of the size that scoring asks for

        def render() -> None:
            for part in parts:
                render_views(scan, part, poses, recipe)

        return len(centres) * len(poses) / median_seconds(render)

    # So small a plane is often resampled more quickly by one thread; SimpleITK gets its best.
    theirs = max(baseline(threads) for threads in sorted({1, thread_count()}))
    usual, splined = compiler.WORTH_SAMPLES, recipe.changed(interpolation="bspline")
    ours, compiled = (rate(centres_mm, recipe, worth) for worth in (np.inf, 0))
    spline, compiled_spline = (rate(centres_mm[:10], splined, worth) for worth in (np.inf, 0))
    compiler.WORTH_SAMPLES = usual
    expected = simpleitk_views(image, few, poses, recipe).clip(*recipe.window_hu)
    actual = render_views(scan, few, poses, recipe) * np.ptp(recipe.window_hu) + recipe.window_hu[0]
    return [
        Row(
            "2.5D views, linear",
            f"{ours:,.0f} views/s, within {np.abs(actual - expected).max():.2f} HU",
            f"SimpleITK Resample {theirs:,.0f} views/s",
            f"{ours / theirs:.0f} times",
        ),
        Row("The same with Numba", f"{compiled:,.0f} views/s"),
        Row("2.5D views, B-spline", f"{spline:,.0f} views/s, {compiled_spline:,.0f} with Numba"),
    ]
