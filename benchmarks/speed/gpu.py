"""Detect, train, resume and run a study on CUDA, each beside the CPU. It needs only phantoms.

It fails if the two disagree. Without a GPU, `python -m benchmarks.speed.gpu` takes the same route
through PyTorch on the CPU, which tries the code and says nothing of CUDA. That takes longer.
"""

import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import astuple, replace
from pathlib import Path
from typing import TypeVar
from unittest import mock

import numpy as np
import torch

import ctsieve
from benchmarks.speed.row import Row, median_seconds
from benchmarks.tables import line
from ctsieve.candidates.regions import search_region
from ctsieve.evaluation.matching import hits
from ctsieve.model.scoring import Evidence, TierTwo
from ctsieve.model.sessions import open_experts
from ctsieve.networks import devices
from ctsieve.networks.building import build_members
from ctsieve.networks.experts import Ensemble
from ctsieve.phantoms import make_phantom
from ctsieve.training import loop
from ctsieve.training.checkpoint import Checkpoint
from ctsieve.training.experts.ensemble import export_experts
from ctsieve.views.grids import view_shape
from ctsieve.views.poses import fixed_poses

T = TypeVar("T")

DEVICES = ("cuda", "cpu")
PHANTOMS, CANDIDATES, AUTHOR_REPORTED_SECONDS = 6, 621, 0.49
STEPS = 200
BRIEF = {"cross_fit": False, "proposer_steps": STEPS, "steps": STEPS, "turns": 2}
SAME_PROBABILITY = 1e-3
SAME_CPM = 0.25  # of two brief trainings, whose random draws and rounding differ


def timed(work: Callable[[], T]) -> tuple[T, float]:
    began = time.perf_counter()
    return work(), time.perf_counter() - began


def compared(work: str, seconds: dict[str, float], agreement: str) -> Row:
    ours, theirs = (seconds[name] for name in DEVICES)
    return Row(work, f"{ours:.2f} s; {agreement}", f"CPU {theirs:.2f} s", f"{theirs / ours:.1f}")


def difference(ours: np.ndarray, theirs: np.ndarray) -> str:
    np.testing.assert_allclose(ours, theirs, atol=SAME_PROBABILITY)
    return f"probabilities within {np.abs(ours - theirs).max():.0e}"


def detecting(cases: list[ctsieve.Case]) -> Row:
    flagged, seconds = {}, {}
    for name in DEVICES:
        model = ctsieve.load_model(device=name)
        model.detect(cases[0].source)
        found, seconds[name] = timed(lambda m=model: [m.detect(case.source) for case in cases])
        flagged[name] = ctsieve.Marks.concatenate(each.take(each.flagged) for each in found)
    ours, theirs = flagged.values()
    np.testing.assert_allclose(ours.centres_mm, theirs.centres_mm, atol=0.05)
    np.testing.assert_allclose(ours.diameters_mm, theirs.diameters_mm, atol=0.05)
    same = f"the same {len(ours)} flags, {difference(ours.probabilities, theirs.probabilities)}"
    return compared(f"Detecting in {len(cases)} phantoms", seconds, same)


def scoring(case: ctsieve.Case, work: Path) -> Row:
    """With the cutting of the views. The weights are random, which costs the same."""
    recipe, graph = ctsieve.load_recipe(method="eun-ae"), work / "experts.onnx"
    rng, count = np.random.default_rng(0), int(recipe.experts)
    example = rng.random((2, *view_shape(recipe)), np.float32)
    export_experts(Ensemble(build_members(recipe, count)), example, graph)
    points_mm = rng.choice(search_region(case.source, "lung").points_mm(), CANDIDATES)
    marks = ctsieve.Marks.of(case.id, points_mm)
    evidence, scores, seconds = Evidence.at(marks, ctsieve.Marks.empty()), {}, {}
    for name in DEVICES:
        experts = open_experts(graph, recipe, count, name)
        tier_two = TierTwo(recipe, fixed_poses(recipe), experts, device=name)
        scores[name] = tier_two.score(case.source, marks, evidence).probabilities
        seconds[name] = median_seconds(lambda t=tier_two: t.score(case.source, marks, evidence))
    reported = f"author-reported by Eun et al.: {AUTHOR_REPORTED_SECONDS} s"
    work_done = f"Five of Eun's experts on {CANDIDATES} candidates ({reported})"
    return compared(work_done, seconds, difference(*scores.values()))


def training(cases: list[ctsieve.Case], work: Path) -> Iterator[Row]:
    dataset, strangers = ctsieve.Dataset(tuple(cases[2:])), cases[:2]

    def train(folder: str, device: str) -> ctsieve.Model:
        return ctsieve.train(dataset, output=work / folder, settings=BRIEF, device=device)

    def reached(model: ctsieve.Model) -> float:
        """The share of the strangers' lesions that are among their ten best findings."""
        found = [model.detect(case.source).take(slice(10)) for case in strangers]
        near = [hits(f, case.lesions).any(axis=0) for f, case in zip(found, strangers, strict=True)]
        return float(np.concatenate(near).mean())

    shares, seconds = {}, {}
    for name in DEVICES:
        model, seconds[name] = timed(lambda name=name: train(name, name))
        shares[name] = reached(model)
    if shares["cuda"] < shares["cpu"] - SAME_CPM:
        raise AssertionError(f"the training on CUDA learned less: {shares}")
    found = f"finds {shares['cuda']:.0%} of new lesions, and the CPU's model {shares['cpu']:.0%}"
    yield compared(f"Training both tiers for {STEPS} steps", seconds, found)

    save, saved = Checkpoint.save, []

    def dying_once(state: Checkpoint, path: Path) -> None:
        save(state, path)
        saved.append(state.progress.steps)
        if len(saved) == STEPS // 2:
            raise KeyboardInterrupt

    with mock.patch.object(Checkpoint, "save", dying_once):
        with mock.patch.object(loop, "SAVE_EVERY_SECONDS", -1), suppress(KeyboardInterrupt):
            train("resumed", "cuda")
        model, rest = timed(lambda: train("resumed", "cuda"))
    if (share := reached(model)) < shares["cuda"] - SAME_CPM or saved[STEPS // 2] <= STEPS // 2:
        raise AssertionError(f"the resumed training began again, or learned less: {share:.0%}")
    yield Row(
        f"Resuming that training at step {STEPS // 2}",
        f"{rest:.2f} s; finds {share:.0%} of new lesions",
        f"unbroken {seconds['cuda']:.2f} s",
    )


def studying(cases: list[ctsieve.Case], work: Path) -> Row:
    rng, listed = np.random.default_rng(0), []
    for case in cases:
        false_mm = rng.choice(search_region(case.source, "lung").points_mm(), 60)
        marks = ctsieve.Marks.of(case.id, np.r_[case.lesions.centres_mm, false_mm])
        listed.append(replace(case, candidates=marks))
    settings = {"steps": STEPS // 2, "experts": 2, "autoencoder_steps": STEPS // 10}
    settings |= {"batch_size": 16}
    options = {"recipes": ["eun-ae"], "settings": settings, "folds": 2, "resamples": 50}
    cpms, seconds = {}, {}
    for name in DEVICES:
        study, seconds[name] = timed(
            lambda name=name: ctsieve.run_study(
                ctsieve.Dataset(tuple(listed)), output=work / name, device=name, **options
            )
        )
        cpms[name] = float(study.outcomes[0].test.cpm)
    if cpms["cuda"] < cpms["cpu"] - SAME_CPM:
        raise AssertionError(f"the study on CUDA scored lower: {cpms}")
    figures = f"CPM {cpms['cuda']:.2f}, and {cpms['cpu']:.2f} on the CPU"
    return compared("A study of eun-ae in two folds", seconds, figures)


def run(work: Path) -> list[Row]:
    if obstacle := devices.cuda_obstacle():
        return [Row("Not run", f"{obstacle}.")]
    name = torch.cuda.get_device_name() if torch.cuda.is_available() else "the CPU, standing in"
    cases = [make_phantom(seed=66, number=number) for number in range(PHANTOMS)]
    return [
        Row("Device", f"{name}, with PyTorch {torch.__version__}"),
        detecting(cases),
        scoring(cases[0], work),
        *training(cases, work / "training"),
        studying(cases, work / "study"),
    ]


if __name__ == "__main__":
    devices.GPU, devices.cuda_obstacle = devices.CPU, lambda: ""
    with tempfile.TemporaryDirectory() as folder:
        print(*(line(*astuple(row)) for row in run(Path(folder))), sep="\n")
