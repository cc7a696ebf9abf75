"""Both papers' variants on real candidates in cubes.

It is one study, whose report is WORK/study/report.html.
"""

import logging
from collections.abc import Mapping
from pathlib import Path

import numpy as np

import ctsieve
from benchmarks.accuracy.arguments import data_parser
from benchmarks.accuracy.intervals import resampled_auc, with_interval
from benchmarks.accuracy.papers.arms import OTHER_STEPS, cubes_with_candidates, recipes
from benchmarks.accuracy.papers.diagnosis import RULES, accepted_alone, explained, rejudged
from benchmarks.tables import print_table
from ctsieve.evaluation.roc import marks_auc
from ctsieve.evaluation.summary import Evaluation
from ctsieve.study import Outcome

Outcomes = Mapping[str, Outcome]

COMPARED_VIEWS = 10


def cpm(result: Evaluation) -> str:
    return with_interval(result.cpm, result.resampled_cpm)


def gain(a: Evaluation, b: Evaluation) -> str:
    return "" if a is b else with_interval(a.cpm - b.cpm, a.resampled_cpm - b.resampled_cpm, "+.3f")


def aucs(outcome: Outcome) -> np.ndarray:
    """The ROC AUC over all candidates, and then that of each resample of the patients."""
    (fold,) = outcome.folds
    numbered = fold.judged_by(np.arange(len(fold.scored), dtype=float))
    rows = np.append(numbered.hit_scores, numbered.false_scores).astype(int)
    marks, labels = fold.scored.take(rows), np.arange(len(rows)) < len(numbered.hit_scores)
    patients = [numbered.reference.patients[cube] for cube in marks.scan_ids]
    resampled = resampled_auc(labels, marks.probabilities, patients)
    return np.append(marks_auc(fold.candidates), resampled)


def print_views(outcomes: Outcomes) -> None:
    counts, base = (1, 2, 5, 10, 24), outcomes["roth-2.5d"].by_views
    rows = []
    for name in ("roth-2d", "roth-2.5d", "roth-3d"):
        by_views = outcomes[name].by_views
        points = (by_views.get(n) for n in counts)
        curve = [f"{one.cpm:.3f} / {one.auc:.3f}" if one else "" for one in points]
        own = by_views[COMPARED_VIEWS]
        rows.append([f"`{name}`", *curve, gain(own, by_views[1])])
        rows[-1] += [gain(by_views[n], base[n]) for n in (1, COMPARED_VIEWS)]
    gains = [
        f"N = {COMPARED_VIEWS} minus N = 1",
        *(f"Minus 2.5D, N = {n}" for n in (1, COMPARED_VIEWS)),
    ]
    print_table(["CPM / AUC", *(f"N = {n}" for n in counts), *gains], rows)


def print_against(outcomes: Outcomes, base: str, names: list[str]) -> None:
    rows, base_aucs = [], aucs(outcomes[base])
    for name in names:
        own, result = base_aucs if name == base else aucs(outcomes[name]), outcomes[name].test
        apart = own - base_aucs
        auc_gain = "" if name == base else with_interval(apart[0], apart[1:], "+.3f")
        cpm_gain = gain(result, outcomes[base].test)
        rows.append([f"`{name}`", cpm(result), cpm_gain, f"{own[0]:.3f}", auc_gain])
    print_table(["Recipe", "CPM", f"Minus `{base}`", "AUC", f"Minus `{base}`"], rows)


def print_experts(outcomes: Outcomes) -> None:
    """Experts that all learn from all negatives are alike, so any K of them are a model of K."""
    together = outcomes["eun-a"]
    alone = [rejudged(together, lambda p, k=k: p[:, k]).cpm for k in range(5)]
    print("Each network of eun-a alone, CPM:", *(f"{value:.3f}" for value in alone), "\n")
    one, rows = outcomes["eun-s"].test, []
    for count in (1, 3, 5, 7):
        name = {1: "eun-s", 5: "eun-ae"}.get(count, f"eun-ae experts={count}")
        results = [outcomes[name].test]
        if count <= len(alone):
            results.append(rejudged(together, lambda p, k=count: p[:, :k].mean(axis=1)))
        rows.append([count, *(cell for r in results for cell in (f"{r.cpm:.3f}", gain(r, one)))])
    print_table(["K", "Categories", "Minus K = 1", "All negatives", "Minus K = 1"], rows)


def print_diagnosis(outcomes: Outcomes) -> None:
    shares = {name: explained(o) for name, o in outcomes.items() if o.folds[0].fit.gallery.exists()}
    rows = ([f"`{name}`", *(f"{v:.0%}" for v in each.values())] for name, each in shares.items())
    print_table(["Categories of", *shares["eun-ae"]], rows)
    rows = (
        [name, o.folds[0].card.category_sizes, accepted_alone(o).round(2).tolist()]
        for name, o in outcomes.items()
    )
    print_table(["Recipe", "Negatives of each expert", "Share of false ones that it accepts"], rows)
    joined = {name: rejudged(outcomes["eun-ae"], rule) for name, rule in RULES.items()}
    rows = ([n, cpm(r), gain(r, joined["Mean"]), f"{r.auc:.3f}"] for n, r in joined.items())
    print_table(["Experts of eun-ae joined by", "CPM", "Minus the mean", "AUC"], rows)
    longer = f"steps={OTHER_STEPS[-1]}"
    pooled = rejudged(outcomes[f"eun-ae {longer}"], RULES["Pooled odds"])
    print(f"Pooled odds minus eun-r, {longer}: {gain(pooled, outcomes[f'eun-r {longer}'].test)}")
    print(f"Pooled odds minus eun-r: {gain(joined['Pooled odds'], outcomes['eun-r'].test)}\n")


def print_all(outcomes: Outcomes) -> None:
    any_one = outcomes["eun-ae"]
    matches, first = any_one.candidates, any_one.tier_one
    print(
        f"Held out: {len(matches.reference.patients)} cubes of {matches.reference.patient_count} "
        f"patients. {len(matches.hit_scores)} candidates reach {matches.reached.sum()} of "
        f"{len(matches.lesions)} nodules, and {len(matches.false_scores)} are false. "
        f"Tier one has CPM {cpm(first.evaluation)} and AUC {first.auc:.3f}.\n"
    )
    print_views(outcomes)
    eun = [name for name in outcomes if name.startswith("eun") and "steps" not in name]
    print_against(outcomes, "eun-r", eun)
    for steps in OTHER_STEPS:
        pair = [f"eun-r steps={steps}", f"eun-ae steps={steps}"]
        print_against(outcomes, pair[0], pair)
    print_experts(outcomes)
    print_diagnosis(outcomes)
    print_against(outcomes, "default experts=3", ["default experts=3", "default experts=1"])
    default = outcomes["default experts=1"]
    print(f"default minus tier one: {gain(default.test, first.evaluation)}")
    print(f"default minus its first view: {gain(default.test, default.by_views[1])}")


def experiment(data: Path, work: Path) -> None:
    cubes = cubes_with_candidates(data, work)
    study = ctsieve.run_study(cubes, output=work / "study", recipes=recipes(), folds="split")
    if study.failures:
        raise SystemExit(str(study.failures))
    print_all({outcome.arm.name: outcome for outcome in study.outcomes})


def main() -> None:
    arguments = data_parser(__doc__, work=True).parse_args()
    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(message)s")
    arguments.work.mkdir(parents=True, exist_ok=True)
    experiment(arguments.data, arguments.work)


if __name__ == "__main__":
    main()
