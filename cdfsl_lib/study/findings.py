"""Every claim of both papers in one place. This run's verdicts are those that its notebooks saved."""

import html
from pathlib import Path
from typing import Any

import pandas as pd
from matplotlib.figure import Figure

from cdfsl_lib.study.display import Table, Text
from cdfsl_lib.study.evidence import published_evidence
from cdfsl_lib.study.observations import OBSERVATIONS, TESTS, effect_text, judge
from cdfsl_lib.study.plots import add_legend, panels
from cdfsl_lib.study.provenance import read_records
from cdfsl_lib.study.session import Study
from cdfsl_lib.study.t3s.claims import published_body

NOTEBOOKS = {
    "02_sl_vs_ssl": ["4.1", "4.2"],
    "03_similarity_and_difficulty": ["5.1", "5.2a", "5.2b"],
    "04_mixed_and_two_stage": ["6.1", "6.2"],
    "11_t3s_results": ["T1", "T2", "T3", "T4", "T5"],
    "12_t3s_ablations": ["T6", "T7", "T8", "T9"],
    "13_task_agnostic": ["T10"],
}
T3S_TABLES = {1: ["T1", "T2", "T3"], 2: ["T4", "T5"], 3: ["T6", "T7", "T8", "T9"], 5: ["T10"]}
SIDES = ("Published", "This run")


def all_verdicts(study: Study) -> pd.DataFrame:
    """A row for each claim and body of evidence, with its `side`."""
    frames = [judge(list(OBSERVATIONS), published_evidence())]
    frames += [judge(claims, [published_body([table])]) for table, claims in T3S_TABLES.items()]
    for name in NOTEBOOKS:
        if (path := study.folder / "tables" / f"{name[:2]}_verdicts.csv").exists():
            saved = pd.read_csv(path, dtype={"observation": str})
            frames.append(saved[saved["evidence"].str.startswith("This run")])
    verdicts = pd.concat(frames, ignore_index=True)
    return verdicts.assign(side=[SIDES[evidence.startswith("This run")] for evidence in verdicts["evidence"]])


class LinkedTable(Table):
    """In HTML, the names of notebooks become links."""

    def _repr_html_(self) -> str:
        page, suffix = super()._repr_html_(), ".py" if Path.cwd().name == "notebooks" else ".ipynb"
        for name in NOTEBOOKS:
            page = page.replace(f">{name}<", f'><a href="{html.escape(name + suffix)}">{name}</a><')
        return page


def claims_table(verdicts: pd.DataFrame) -> Table:
    rows = {}
    for notebook, numbers in NOTEBOOKS.items():
        for number in numbers:
            own = verdicts[verdicts["observation"] == number]
            sides = {side: _summary(own[own["side"] == side]) for side in SIDES}
            rows[number] = {"Claim": TESTS[number].claim, **sides, "Notebook": notebook}
    limits = verdicts["evidence"].str.extract(r"^This run \((.+?)\)")[0].dropna().unique()
    notes = [
        "4.1 to 6.2 are the observations of Oh et al., and T1 to T10 our numbering of the claims of Yuan et al. "
        "Each effect is positive if its claim holds, and its notebook defines it. Brackets hold the 95% interval. "
        "Where there are several sources, the range of their effects is shown.",
        f"This run's limits: {'; '.join(limits)}." * bool(len(limits)),
    ]
    return LinkedTable(pd.DataFrame(rows).T, "Every claim", notes, verdicts.drop(columns="side").round(3))


def _summary(rows: pd.DataFrame) -> str:
    if rows.empty:
        return "not run yet"
    verdict, tested = " or ".join(rows["verdict"].unique()), rows.dropna(subset="effect")
    if len(tested) > 1:
        unit = TESTS[rows["observation"].iloc[0]].unit
        return f"{verdict}: {tested['effect'].min():+.2f} to {tested['effect'].max():+.2f} {unit}"
    return f"{verdict}: {effect_text(tested.iloc[0])}" if len(tested) else verdict


def effects_figure(verdicts: pd.DataFrame) -> Figure:
    """The claims whose effects are in points of accuracy."""
    numbers = [number for number, test in TESTS.items() if test.unit == "points"]
    figure, (ax,) = panels(1, "Each claim holds where its effect is above zero", size=(8.5, 5.2))
    styles: list[dict[str, Any]] = [{"color": "gray", "markerfacecolor": "white"}, {"color": "C0"}]
    for side, shift, style in zip(SIDES, (-0.17, 0.17), styles, strict=True):
        rows = verdicts[(verdicts["side"] == side) & verdicts["observation"].isin(numbers)].dropna(subset="effect")
        places = rows["observation"].map(numbers.index).to_numpy(float) + shift
        ax.hlines(places, rows["low"], rows["high"], color=style["color"])
        ax.plot(rows["effect"], places, "o", label=side, **style)
    ax.axvline(0, color="black", linewidth=0.8)
    ax.set_yticks(range(len(numbers)), [f"{TESTS[number].claim} ({number})" for number in numbers], size=8.5)
    ax.set(xlabel="Effect (points of accuracy)", ylim=(len(numbers) - 0.5, -0.5))
    add_legend(figure, [ax])
    return figure


def tally(verdicts: pd.DataFrame) -> Text:
    sentences = []
    for paper, numbers in [("Oh et al.", OBSERVATIONS.keys()), ("Yuan et al.", TESTS.keys() - OBSERVATIONS.keys())]:
        ours = verdicts[(verdicts["side"] == "This run") & verdicts["observation"].isin(numbers)]
        found = [f"{name}: {', '.join(rows['observation'].unique())}" for name, rows in ours.groupby("verdict")]
        sentences.append(f"{paper}, in this run: {'; '.join(reversed(found)) or 'not run yet'}.")
    return Text(*sentences)


def runs_table(study: Study) -> Table:
    rows = {
        name: {
            "Hardware": record["hardware"],
            "Python": record["python"],
            "PyTorch": record["packages"]["torch"],
            "Datasets": len(record["data"]),
        }
        for name, record in read_records(study.folder / "runs").items()
        if name != study.notebook
    }
    note = "runs/ has each notebook's parameters, the version of every package and the identity of each dataset."
    return Table(pd.DataFrame(rows).T, "What each notebook ran on", [note])
