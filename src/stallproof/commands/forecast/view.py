"""What `forecast` shows."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass

from stallproof.commands.forecast.options_view import objective_line, option_blocks
from stallproof.commands.forecast.reason import CAUSE_NAMES
from stallproof.reports.document.blocks import (
    BarPlot,
    Block,
    Bullets,
    Curve,
    DetailLimits,
    LinePlot,
    Outline,
    Paragraph,
    PlottedValue,
    ReferenceLine,
    Section,
    Table,
    Tone,
    table,
)
from stallproof.reports.document.fields import Json
from stallproof.reports.document.view import View
from stallproof.reports.document.words import counted, rounded, titled
from stallproof.spec.results.forecast import Forecast, ForecastReport, ModelLoad, SizingOption

MOST_BARS = 32


@dataclass(frozen=True)
class ForecastView(View):
    report: ForecastReport

    command = "forecast"

    @property
    def exit_code(self) -> int:
        return self.report.exit_code

    def outline(self, limits: DetailLimits) -> Outline:
        report, forecast = self.report, self.report.forecast
        blocks: list[Block] = [
            Section("Forecast", [*_figures(report), *_latency_plot(report)], anchor="forecast"),
            Section(
                "Batches", [Paragraph(report.reason), _model_table(forecast), *_batch_plots(forecast)], anchor="batches"
            ),
        ]
        if report.search:
            blocks.append(Section("Options", list(option_blocks(report, report.search)), anchor="options"))
        blocks.append(Section("Assumed", [Bullets(report.assumed)], Tone.QUIET, anchor="assumed"))
        title = titled("forecast", f"{report.model}, {_load_words(report)}")
        return Outline(title, blocks, _conclusion(report), list(_next_steps(report)))

    def fields(self) -> Json:
        report = self.report
        return {
            "model": report.model,
            "load": asdict(report.load),
            "seed": report.seed,
            "forecast": _forecast_fields(report.forecast),
            "capacity": report.capacity,
            "reason": report.reason,
            "objective_ms": report.objective_ms,
            "missed": report.missed,
            "options": [_option_fields(option) for option in report.options],
            "assumed": list(report.assumed),
        }


def _forecast_fields(forecast: Forecast) -> Json:
    return {
        "throughput": forecast.throughput,
        "mean_batch": forecast.mean_batch,
        "p50_ms": forecast.p50_ms,
        "p95_ms": forecast.p95_ms,
        "p99_ms": forecast.p99_ms,
        "rejected": forecast.rejected,
        "busy": forecast.busy,
        "intervals": {name: list(interval) for name, interval in forecast.intervals.items()},
        "settled": forecast.settled,
        "hangs": forecast.hangs,
        "requests": forecast.requests,
        "limited_by": forecast.limited_by,
        "models": {name: _model_fields(load) for name, load in forecast.models.items()},
    }


def _model_fields(load: ModelLoad) -> Json:
    return {
        "instances": load.instances,
        "busy": load.busy,
        "mean_batch": load.mean_batch,
        "mean_wait_ms": load.mean_wait_ms,
        "mean_run_ms": load.mean_run_ms,
        "batches": {str(size): count for size, count in load.batches.items()},
        "causes": {cause.value: count for cause, count in load.causes.items()},
        "beyond_measured": load.beyond_measured,
    }


def _option_fields(option: SizingOption) -> Json:
    return {
        "model": option.model,
        "config": option.config,
        "configs": dict(option.texts),
        "instances": option.instances,
        "forecast": _forecast_fields(option.forecast),
    }


def _load_words(report: ForecastReport) -> str:
    load = report.load
    words = f"{load.rate:,g} requests a second" if load.rate else counted(load.concurrency or 0, "client")
    return f"{words}, in sequences of {load.sequence_length}" if load.sequence_length else words


def _conclusion(report: ForecastReport) -> Paragraph:
    forecast, name = report.forecast, report.model
    subject = f"With {_load_words(report)}, {name}"
    limit = f" {forecast.limited_by} limits it." if len(forecast.models) > 1 else ""
    most = f"{rounded(report.capacity)} a second"
    if forecast.hangs:
        return Paragraph(f"{subject} stops answering. `stallproof check` says why.", tone=Tone.BAD)
    if forecast.p99_ms is None:
        text = f"{name} cannot serve {_load_words(report)}: the most that it can is about {most}.{limit}"
        return Paragraph(text, tone=Tone.BAD)
    served = "" if report.load.rate else f"serves {rounded(forecast.throughput)} a second, and "
    text = f"{subject} {served}has a p99 of {rounded(forecast.p99_ms)} ms."
    if forecast.rejected > 0.01:
        text += (
            f" It cannot serve all of this load: {forecast.rejected:.0%} of requests are rejected, "
            f"and the most that it can is about {most}."
        )
    if report.objective_ms is not None:
        text += f" That {'misses' if report.missed else 'meets'} the objective of {report.objective_ms:g} ms."
    tone = Tone.BAD if report.missed else Tone.WARN if forecast.rejected > 0.01 else Tone.GOOD
    return Paragraph(text + limit, tone=tone)


def _next_steps(report: ForecastReport) -> Iterator[str]:
    if report.objective_ms is None:
        yield "--p99 MS searches for the cheapest settings that meet a latency."
    elif report.missed and report.options:
        yield "Paste an option into config.pbtxt, and confirm it with one load test."


def _figures(report: ForecastReport) -> Iterator[Block]:
    forecast = report.forecast
    if forecast.p99_ms is None:
        yield Paragraph("Waits grow for as long as this load lasts, so there is no latency to give.")
        return
    figures = (
        ("served a second", "throughput", forecast.throughput, 1),
        ("p50, ms", "p50_ms", forecast.p50_ms, 1),
        ("p95, ms", "p95_ms", forecast.p95_ms, 1),
        ("p99, ms", "p99_ms", forecast.p99_ms, 1),
        ("rejected, %", "rejected", forecast.rejected, 100),
    )
    rows = [
        [label, rounded((value or 0) * scale), _interval(forecast.intervals[name], scale)]
        for label, name, value, scale in figures
    ]
    rows.append(["most a second", rounded(report.capacity), ""])
    yield table(["figure", "value", "95% interval"], rows, numeric=[1])
    sample = counted(forecast.requests, "simulated request")
    if forecast.settled:
        yield Paragraph(f"Sampled: the figures settled within {sample}.", tone=Tone.QUIET)
    else:
        yield Paragraph(f"Sampled: the figures had not settled after {sample}, so go by the intervals.", tone=Tone.WARN)


def _interval(bounds: tuple[float, float], scale: float) -> str:
    low, high = (rounded(bound * scale) for bound in bounds)
    return "" if low == high else f"{low} to {high}"


def _latency_plot(report: ForecastReport) -> Iterator[LinePlot]:
    if not any(forecast.p99_ms for _, forecast in report.curve):
        return
    load = report.load
    yield LinePlot(
        "Latency against load, from shorter runs",
        "requests a second" if load.rate else "clients",
        "ms",
        [
            Curve("p99", [(x, forecast.p99_ms) for x, forecast in report.curve]),
            Curve("p95", [(x, forecast.p95_ms) for x, forecast in report.curve]),
            Curve("p50", [(x, forecast.p50_ms) for x, forecast in report.curve]),
        ],
        reference=objective_line(report),
        x_reference=ReferenceLine("this load", load.rate or load.concurrency or 0),
        drawn_only=True,
    )


def _model_table(forecast: Forecast) -> Table:
    rows = [
        [
            name,
            str(load.instances),
            f"{load.busy:.0%}",
            f"{load.mean_batch:.1f}",
            rounded(load.mean_wait_ms),
            rounded(load.mean_run_ms),
            _causes(load),
        ]
        for name, load in forecast.models.items()
    ]
    return table(["model", "instances", "busy", "batch", "wait, ms", "run, ms", "closed by"], rows, numeric=range(1, 6))


def _causes(load: ModelLoad) -> str:
    shares = {cause: count / sum(load.causes.values()) for cause, count in load.causes.items()}
    return ", ".join(f"{CAUSE_NAMES[cause]} {share:.0%}" for cause, share in shares.items() if share >= 0.01)


def _batch_plots(forecast: Forecast) -> Iterator[BarPlot]:
    for name, load in forecast.models.items():
        if len(load.batches) > 1:
            sizes, executions = range(min(load.batches), max(load.batches) + 1), sum(load.batches.values())
            width = -(-len(sizes) // MOST_BARS)
            bars = [
                PlottedValue(
                    f"{group[0]} to {group[-1]}" if len(group) > 1 else str(group[0]),
                    round(100 * sum(load.batches.get(size, 0) for size in group) / executions, 1),
                )
                for group in (sizes[start : start + width] for start in range(0, len(sizes), width))
            ]
            yield BarPlot(f"Executions of {name}, by batch size", bars, "%", drawn_only=True)
