"""A restless reader in two tabs. Set WALK_STEPS and WALK_SEED for a longer or another walk."""

import os
from collections import Counter

import numpy as np

from ctsieve.verdicts.files import stored_verdicts
from tests.review.server.builders import BACKSPACE, DOWN, ENTER, ESCAPE, LEFT, RIGHT, TAB, UP

STEPS, SEED = int(os.environ.get("WALK_STEPS", "45")), int(os.environ.get("WALK_SEED", "0"))

COMMANDS = [*"aaarrruuxxzzzyynpccf+-", LEFT, RIGHT, RIGHT, UP * 7, DOWN, ESCAPE]
TYPED = ["8", "12 mm", "6,5", "part", "solid", "run", DOWN, BACKSPACE]
ENDINGS = ["", TAB, TAB, ENTER, ENTER, ESCAPE]
CLICKED = [
    *("#corrected_long_mm", "#corrected_short_mm", "#comment", "#scan-comment", "#centre"),
    *("[data-verdict=accept]", "[data-verdict=reject]", "[data-verdict=unsure]", "#clear"),
    *("#undo", "#redo", "#next", *(f"#findings button:nth-child({n})" for n in (1, 2, 3))),
]
UNDOING = ("z", "y", "#undo", "#redo")
IN_VIEW_MM = 20  # a nodule's radius, and how far one may scroll past it

# All that a reader could see, and nothing of the page's own state.
LOOK = """
const all = (selector) => [...document.querySelectorAll(selector)];
const text = (selector) => all(selector)[0].textContent;
const numbers = (words) => words.match(/-?[\\d.]+/g)?.map(Number);
const lps = all("#facts dt").find((term) => term.textContent === "LPS, mm")?.nextSibling;
const fields = all("#corrections [data-column]:not(.draft)");
return {
  scan: document.querySelector("#scan-id").title,
  chosen: lps && numbers(lps.textContent),
  cursor: ["sagittal", "coronal", "axial"].map((id) => numbers(text(`#${id} .place`))?.[0]),
  typing: document.activeElement.matches("#remarks *, input, select"),
  inForm: document.activeElement.matches("#corrections *"),
  cards: all("#findings button > span").map((card) => [...card.children].map((p) => p.textContent)),
  fields: Object.fromEntries(fields.map((field) => [field.dataset.column, field.value])),
  remark: all("#scan-comment:not(.draft)")[0]?.value,
  read: all("#fully-read[aria-pressed=true]").length > 0,
  busy: all("[aria-busy=true], #saved.flagged").length > 0 || /Measuring/.test(text("#message")),
  offered: arguments[0].filter((selector) => all(selector)[0]?.checkVisibility()),
};
"""


def on_disk(run):
    """What is said, by scan and place."""
    return {
        (row.scan_id, row.centre_mm): {name: row.cells()[name] for name in row.judgement}
        | ({"comment": row.comment} if row.comment else {})
        for rows in stored_verdicts(run.folder).by_scan.values()
        for row in rows
    }


def shows(view, disk, centres):
    """Whether the cards and the fields say just what the files do."""
    said = {place: cells for (scan, place), cells in disk.items() if scan == view["scan"]}
    whole = said.pop(None, {})
    if view["read"] != ("verdict" in whole) or view["remark"] not in (
        None,
        whole.get("comment", ""),
    ):
        return False

    def at(point):
        near = (cells for place, cells in said.items() if np.allclose(place, point, atol=0.06))
        return next(near, {})

    def lines(cells):
        return cells.get("verdict", "").capitalize(), cells.get("comment", "")

    shown = Counter()
    for title, _, *comment, status in view["cards"]:
        card = status * (status in ("Accept", "Reject", "Unsure")), "".join(comment)[2:]
        if title != "Added" and card != lines(at(centres[view["scan"]][int(title[1]) - 1])):
            return False
        shown[card] += any(card)
    chosen = at(view["chosen"]) if view["chosen"] else {}
    fields_agree = all(text == chosen.get(name, "") for name, text in view["fields"].items())
    return fields_agree and +shown == Counter(map(lines, said.values()))


def in_view(subject, view):
    scan, place = subject
    if scan != view["scan"] or place is None:
        return scan == view["scan"]
    return (
        None not in view["cursor"]
        and np.linalg.norm(np.subtract(place, view["cursor"])) < IN_VIEW_MM
    )


def is_chosen(subject, view):
    place = subject[1]
    return place is None or bool(view["chosen"] and np.allclose(place, view["chosen"], atol=0.06))


def test_no_verdict_changes_out_of_view_and_the_files_equal_the_pages(page, show, serve, run):
    rng, address = np.random.default_rng(SEED), serve().address
    centres = {name: run.findings(name).centres_mm for name in run.scan_ids}
    tabs, trail, changes = [], [], Counter()
    for tab in range(2):
        if tab:
            page.new_tab()
        show(address)
        tabs.insert(0, page.driver.current_window_handle)

    def settled():
        view = page.script(LOOK, CLICKED)
        return not view["busy"] and shows(view, on_disk(run), centres) and view

    def pick(choices):
        return choices[rng.integers(len(choices))]

    def act(view):
        """Gives what was done."""
        chance = rng.random()
        if chance < 0.1:
            tabs.reverse()
            page.to_tab(tabs[0])
            return "tab"
        if view["typing"] and chance < 0.75:
            keys = pick(TYPED) + pick(ENDINGS if view["inForm"] else [ENTER])
            page.press(keys)
            return f"typed {keys}"
        if chance < 0.55:
            page.press(keys := pick(COMMANDS))
            return keys
        if chance < 0.92:
            page.click(part := pick(view["offered"]))
            return part
        if adding := chance > 0.96:
            page.click("[data-tool=add]")
        page.point("axial", rng.uniform(150, 330, 2), button=0)
        return "add" if adding else "pane"

    after, disk = page.until(settled), {}
    for _ in range(STEPS):
        before, was = after, disk
        trail.append(act(before))
        try:
            after, disk = page.until(settled), on_disk(run)
        except TimeoutError as error:
            raise AssertionError((trail[-9:], page.script(LOOK, []), on_disk(run))) from error
        for subject in (s for s in was.keys() | disk.keys() if was.get(s) != disk.get(s)):
            meant = in_view(subject, before) and is_chosen(subject, before)
            brought_into_view = trail[-1] in (*UNDOING, "add") and in_view(subject, after)
            assert meant or brought_into_view, (trail[-9:], subject, before, after)
            changes[trail[-1].split()[0]] += 1
    print(f"{changes.total()} changes: {dict(changes)}")
    assert changes.total() >= STEPS // 10
