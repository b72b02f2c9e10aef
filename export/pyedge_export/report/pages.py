"""The evaluation reports, and the sections that every report is made of."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from importlib.resources import files

import jinja2
import numpy as np

from pyedge.arrays import Floats
from pyedge.description import accuracy_in_words, inputs_in_words, with_unit
from pyedge.evaluation import Evaluation
from pyedge.kernels import instruction_set
from pyedge.model import Model
from pyedge.screening.decision import Tally, prevalence_of, threshold_of
from pyedge.screening.description import prevalence_in_words
from pyedge.screening.scores import score_screening
from pyedge.series.replay import Replay
from pyedge.tables import Grid, confusion_grid, latency_grid, score_grid
from pyedge.timing import Latency
from pyedge_export.report.plots import batch_figure, data_address, parity_figure, trend_figure
from pyedge_export.report.screening_plots import curves_figure


@dataclass(frozen=True)
class Section:
    title: str
    text: Sequence[str] = ()
    grid: Grid | None = None
    pictures: Mapping[str, str] = field(default_factory=dict)  # addresses by description


def evaluation_page(
    model: Model, evaluations: Mapping[str, Evaluation], title: str, more: Sequence[Section] = ()
) -> str:
    """One or more evaluations of the same targets, side by side."""
    statuses = Section(
        "Status of the rows", [f"{n}: {e.statuses}." for n, e in evaluations.items()]
    )
    if model.schema.classes:
        rows = {name: (e.events, e.readings.value[:, 0]) for name, e in evaluations.items()}
        return page(title, [*screening_sections(model, rows), statuses, model_section(model)])
    sections = []
    for index, target in enumerate(model.schema.targets):
        series = {
            n: (e.labels[:, index], e.readings.value[:, index]) for n, e in evaluations.items()
        }
        scores = {name: e.scores[target] for name, e in evaluations.items()}
        name = with_unit(model.schema, target)
        picture = data_address(parity_figure(name, series))
        sections.append(Section(name, (), score_grid(scores), {f"Parity of {target}": picture}))
    terms = (
        "Bias is predicted minus lab, and SEP the spread around it. Slope is of lab values on "
        "predictions. RPD is the lab values' spread over SEP. Coverage is of the 90% interval."
    )
    sections += [statuses, *more, model_section(model)]
    return page(title, [*sections, Section("Terms", [terms])])


def screening_sections(
    model: Model, rows: Mapping[str, tuple[Floats, Floats]], *text: str
) -> list[Section]:
    """`rows` maps a title to events and their probabilities."""
    threshold, sections = threshold_of(model.graph), []
    for title, (events, value) in rows.items():
        scores = score_screening(events, value, threshold, prevalence_of(model.summaries))
        sections += [
            Section(title, text, score_grid({model.schema.targets[0]: scores})),
            Section("Confusion matrix", (), confusion_grid(model.schema.classes, scores)),
        ]
        if scores.average_precision is not None:
            known = np.isfinite(events) & np.isfinite(value)
            tally = Tally.of_rows(value[known], events[known])
            sections.append(curves_section("Curves", model, tally, threshold))
    return sections


def curves_section(title: str, model: Model, tally: Tally, threshold: float) -> Section:
    prevalence = prevalence_of(model.summaries)
    share = prevalence_in_words(prevalence)
    text = f"The curves, and false alarms in 1,000 samples, are for a prevalence of {share}."
    picture = data_address(curves_figure(tally, threshold, prevalence))
    return Section(title, [text], None, {"Precision and false alarms against recall": picture})


def replay_page(model: Model, replay: Replay, title: str) -> str:
    delay = f"Each lab value is used only after the lab delay ({replay.timing.delay_in_words})."
    plot = batch_figure if model.schema.batch else trend_figure
    sections = [Section("As the device would have seen it", [delay, f"Rows: {replay.statuses}."])]
    for index, target in enumerate(model.schema.targets):
        name = with_unit(model.schema, target)
        picture = {f"Trend of {target}": data_address(plot(replay, index, name))}
        sections.append(Section(name, (), score_grid(replay.scores(index)), picture))
    return page(title, [*sections, model_section(model)])


def batch_section(model: Model, replay: Replay) -> Section:
    pictures = {
        f"Batches of {target}": data_address(
            batch_figure(replay, index, with_unit(model.schema, target))
        )
        for index, target in enumerate(model.schema.targets)
    }
    return Section("Phases and trajectories", pictures=pictures)


def latency_section(latencies: Mapping[str, Latency]) -> Section:
    text = (
        "One simulated row at a time from Python, on one thread of the machine that made this "
        f"report ({instruction_set()} kernels). Run pyedge bench on the device for its figures."
    )
    return Section("Latency", [text], latency_grid(latencies))


def model_section(model: Model) -> Section:
    lines = [f"Inputs: {inputs_in_words(model.schema)}", *accuracy_in_words(model)]
    return Section("Model", [*lines, *model.base.history])


def page(title: str, sections: Sequence[Section]) -> str:
    source = files(__package__).joinpath("page.html").read_text("utf-8")
    return str(jinja2.Template(source, autoescape=True).render(title=title, sections=sections))
