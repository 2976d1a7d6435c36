"""Shows the settings that meet the objective, and the lines to paste."""

from collections.abc import Iterator

from stallproof.reports.document.blocks import (
    BarPlot,
    Block,
    Code,
    Paragraph,
    PlottedValue,
    ReferenceLine,
    Section,
    Tone,
    table,
)
from stallproof.reports.document.words import counted, listed, rounded
from stallproof.spec.results.forecast import Forecast, ForecastReport, SizingOption, SizingSearch
from stallproof.spec.triton.config import ModelConfig


def objective_line(report: ForecastReport) -> ReferenceLine | None:
    return None if report.objective_ms is None else ReferenceLine("objective", report.objective_ms)


def option_blocks(report: ForecastReport, search: SizingSearch) -> Iterator[Block]:
    if search.options:
        yield Paragraph(
            f"Of {counted(search.tried, 'setting')} tried, these meet the objective. The cheapest is first."
        )
        rows = [
            [
                str(number),
                str(option.instances),
                rounded(option.forecast.p99_ms or 0),
                f"{option.forecast.models[option.model].saturation:.0%}",
                _changes(report, option),
            ]
            for number, option in enumerate(search.options, 1)
        ]
        yield table(["option", "instances", "p99, ms", "capacity used", "change"], rows, numeric=range(4))
        yield _options_plot(report)
    elif search.tried:
        yield Paragraph(f"None of the {counted(search.tried, 'setting')} tried meets the objective and passes `check`.")
    if not search.options and search.best_p99_ms is not None:
        yield Paragraph(f"With instances to spare and no delay, the p99 is {rounded(search.best_p99_ms)} ms.")
    if search.faulted_by:
        yield Paragraph(f"Some settings were left out, as `check` would report {listed(search.faulted_by)}.")
    for number, option in enumerate(search.options, 1):
        if lines := list(_lines_to_paste(report, option)):
            yield Section(f"Option {number}", lines, anchor=f"option-{number}", folded=number > 1)


def _options_plot(report: ForecastReport) -> BarPlot:
    now = sum(load.instances for load in report.forecast.models.values())
    bars = [
        PlottedValue(
            f"now: {counted(now, 'instance')}", _tenths(report.forecast), Tone.BAD if report.missed else Tone.PLAIN
        )
    ]
    for number, option in enumerate(report.options, 1):
        label = f"option {number}: {counted(option.instances, 'instance')}"
        bars.append(PlottedValue(label, _tenths(option.forecast), Tone.GOOD))
    return BarPlot("The p99 of each option", bars, "ms", objective_line(report), drawn_only=True)


def _tenths(forecast: Forecast) -> float | None:
    return forecast.p99_ms and round(forecast.p99_ms, 1)


def _changes(report: ForecastReport, option: SizingOption) -> str:
    parts = []
    for name, config in option.configs.items():
        if changed := ", ".join(_differences(report.configs[name], config)):
            parts.append(changed if len(report.configs) == 1 else f"{name}: {changed}")
    return "; ".join(parts) or "none"


def _differences(old: ModelConfig, new: ModelConfig) -> Iterator[str]:
    if len(old.instances) != len(new.instances):
        yield f"{counted(len(new.instances), 'instance')}, not {len(old.instances)}"
    if new.batching and not old.batching:
        yield "a batcher"
    if old.max_batch_size != new.max_batch_size:
        yield f"batches of up to {new.max_batch_size}"
    if old.delay_us != new.delay_us:
        yield f"a delay of {new.delay_us / 1000:g} ms" if new.delay_us else "no delay"
    before, after = (each.batching.preferred_sizes if each.batching else () for each in (old, new))
    if before != after:
        yield f"a preferred size of {after[0]}" if after else "no preferred size"


def _lines_to_paste(report: ForecastReport, option: SizingOption) -> Iterator[Block]:
    for name, config in option.configs.items():
        if config != report.configs[name]:
            yield Paragraph(
                f"In the config of {name}, replace these fields. Keep any setting in them that is not shown."
            )
            yield Code(option.texts[name].rstrip())
            if (share := option.forecast.models[name].beyond_measured) >= 0.01:
                yield Paragraph(f"{share:.0%} of its batches lie beyond the sizes that were measured.", tone=Tone.WARN)
