"""Cuts a run's trace down to the rows that explain its violation.

The *marked* step is the one after which the violation was first seen, or else the first that lost a request.
 Routine steps are dropped first. If too many are
left, neighbouring steps of one thread share a row; and if the rows are still too many, those kept are the opening, the
ending, one lap of an endless loop, and the rows nearest the marked step.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

from stallproof.reports.document.blocks import Cell, Table, Tone, Trace
from stallproof.reports.document.step_words import Spelling, step_text
from stallproof.reports.document.words import counted, listed, moment
from stallproof.spec import events
from stallproof.spec.inputs.scenario import Action, Outcome
from stallproof.spec.results.run import Run, TraceStep, Violation

COUNT_PROPERTIES = ("consumer-count", "no-lost-wakeup")
HANG = "deadlock-freedom"
CRASH = "no-crash"
NUMERIC_COLUMNS = ("step", "ms", "idle", "backlog", "count")
MOST_ROWS = 14
MOST_STAGED = 3
MARK = ">"
LOOP = "|"


@dataclass(frozen=True)
class Row:
    """Steps that one thread took with no other thread's in between, bar routine ones."""

    indices: tuple[int, ...]
    text: str
    last: TraceStep

    @property
    def numbers(self) -> str:
        first, last = self.indices[0] + 1, self.indices[-1] + 1
        return str(first) if first == last else f"{first}-{last}"


@dataclass(frozen=True)
class SkippedSteps:
    steps: int

    @property
    def text(self) -> str:
        return f"({counted(self.steps, 'more step')})"


class TraceRows:
    def __init__(self, trace: Trace) -> None:
        run = self.run = trace.run
        self.violation = _violation(run, trace.property)
        self.loss = None if self.violation else run.first_loss
        fault = self.violation or self.loss
        self.marked = fault.step if fault and 0 <= fault.step < len(run.trace) else None
        self.waits = run.waits if trace.property in (None, HANG) else ()
        self.loop_from = run.scenario.loop_from
        told = self.violation and self.violation.property
        staged = any(step.staged for step in run.trace)
        hung_by_count = told == HANG and not staged and run.violation("consumer-count") is not None
        self.shows_count = told in COUNT_PROPERTIES or hung_by_count
        self.shows_heap = staged and not self.shows_count
        self.shows_idle = self.shows_count or (fault is None and not staged)
        # The figures are those of each step's own model, so they need its name where the steps have several.
        self.several_models = len({step.model for step in run.trace}) > 1
        self.overclaimed = any(step.idle < 0 for step in run.trace)

    def state_headers(self) -> list[str]:
        return list(self.state_cells(self.run.trace[0])) if self.run.trace else []

    def state_cells(self, step: TraceStep, spell: Spelling = str) -> dict[str, Cell]:
        """The state after a step, by column. A batcher can submit more batches than there are idle instances."""
        cells = {}
        if self.shows_idle:
            if self.several_models:
                cells["model"] = Cell(spell(step.model))
            cells["idle"] = Cell(str(max(step.idle, 0)))
            if self.overclaimed:
                cells["backlog"] = Cell(str(max(-step.idle, 0)))
        if self.shows_count:
            cells["count"] = Cell(str(step.count), Tone.BAD if step.count != step.idle else Tone.PLAIN)
        if self.shows_heap:
            cells["staged"] = Cell(staged_text(step, spell))
        return cells

    def legend(self) -> str | None:
        """What the columns mean, for a reader who does not know Triton's insides."""
        if self.shows_count:
            less = ", less the batches that wait for one" if self.overclaimed else ""
            return f"count is the batcher's own tally of idle instances{less}; a payload is a batch."
        return "A staged instance has work, and waits for the rate limiter to grant it." if self.shows_heap else None

    def count_text(self, step: TraceStep) -> str:
        return ", ".join(f"{header} {cell.text}" for header, cell in self.state_cells(step).items())

    def in_loop(self, index: int) -> bool:
        return self.loop_from is not None and self.loop_from <= index < len(self.run.scenario.schedule)

    def telling(self) -> list[int]:
        """The indices of the steps that are not routine. A lasso is told for one lap."""
        end = None if self.loop_from is None else max(len(self.run.scenario.schedule), (self.marked or 0) + 1)
        return [index for index, step in enumerate(self.run.trace[:end]) if not step.routine or index == self.marked]

    def rows(self, most: int = MOST_ROWS, spell: Spelling = str) -> list[Row | SkippedSteps]:
        if self.violation and self.marked is None:
            return []  # the recorded steps end before it, so they explain nothing
        groups = [[index] for index in self.telling()]
        if len(groups) > most:
            groups = self._joined([index for (index,) in groups])
        kept = self._kept(groups, most)
        rows: list[Row | SkippedSteps] = []
        told = -1
        for position, group in enumerate(groups):
            if position in kept:
                if position and position - 1 not in kept:
                    rows.append(SkippedSteps(group[0] - told - 1))
                rows.append(self.row(group, spell))
                told = group[-1]
        if self.run.steps > len(self.run.trace) or (groups and len(groups) - 1 not in kept):
            rows.append(SkippedSteps(self.run.steps - told - 1))
        return rows

    def row(self, indices: Sequence[int], spell: Spelling = str) -> Row:
        steps = [self.run.trace[index] for index in indices]
        texts = [step_text(step.event, spell) for step in steps]
        if len(steps) > 2 and all((step.action, step.model) == (Action.SEND, steps[0].model) for step in steps):
            texts = [f"{texts[0]}, then {len(steps) - 1:,} more"]
        elif len(steps) > 4:
            texts = [*texts[:2], SkippedSteps(len(steps) - 3).text, texts[-1]]
        return Row(tuple(indices), "; ".join(texts), steps[-1])

    def table(self, rows: Sequence[Row | SkippedSteps], spell: Spelling = str) -> Table:
        headers = ["", "step", "ms", "thread", "action"]
        headers += self.state_headers()
        cells = [self._cells(row, above, spell) for above, row in pairwise([SkippedSteps(0), *rows])]
        cells = [row + [Cell("")] * (len(headers) - len(row)) for row in cells]
        return Table(
            headers, cells, frozenset(column for column, header in enumerate(headers) if header in NUMERIC_COLUMNS)
        )

    def _cells(self, row: Row | SkippedSteps, above: Row | SkippedSteps, spell: Spelling) -> list[Cell]:
        if isinstance(row, SkippedSteps):
            return [*[Cell("")] * 4, Cell(row.text, Tone.QUIET)]
        step, marked = row.last, self.marked in row.indices
        tone = Tone.BAD if marked else Tone.PLAIN
        margin = (LOOP if self.in_loop(row.indices[0]) else "") + (MARK if marked else "")
        cells = [Cell(text, tone) for text in (margin, row.numbers, moment(step.at_ms), spell(step.thread), row.text)]
        same = isinstance(above, Row) and above.last.staged == step.staged and len(step.staged) > 1 and not marked
        if self.shows_heap and same:
            return [*cells, Cell("(same)", Tone.QUIET)]
        return cells + [Cell(cell.text, tone) if marked else cell for cell in self.state_cells(step, spell).values()]

    def verdict(self) -> str | None:
        """What the marked step broke."""
        if self.loss and self.marked is not None:
            how = "is refused" if self.loss.outcome is Outcome.REFUSED else "fails"
            return f"At step {self.marked + 1}: {self.loss.request} {how}"
        if self.violation is None:
            return None
        if self.marked is not None:
            return f"After step {self.marked + 1}: {self.violation.message}"
        if self.violation.step < 0:
            return f"While the models load, before the first step: {self.violation.message}"
        recorded = counted(len(self.run.trace), "recorded step")
        return f"At {moment(self.violation.at_ms)} ms, past the {recorded}: {self.violation.message}"

    def loop_note(self) -> str | None:
        if self.loop_from is None:
            return None
        return f"Steps {self.loop_from + 1} to {len(self.run.scenario.schedule)} repeat for ever."

    def _joined(self, indices: list[int]) -> list[list[int]]:
        groups: list[list[int]] = []
        for index in indices:
            if groups and self._continues(groups[-1][-1], index):
                groups[-1].append(index)
            else:
                groups.append([index])
        return groups

    def _continues(self, earlier: int, later: int) -> bool:
        return (
            self.run.trace[earlier].thread == self.run.trace[later].thread
            and self.marked not in (earlier, later)
            and self.in_loop(earlier) == self.in_loop(later)
        )

    def _kept(self, groups: list[list[int]], most: int) -> set[int]:
        """The opening, the steps that lead up to the violation, and the ending."""
        last = len(groups) - 1
        if last <= most:
            return set(range(last + 1))
        focus = next((position for position, group in enumerate(groups) if self.marked in group), None)
        if focus is None:
            return set(range(most))
        kept = {0, 1, 2, focus, last - 1, last}
        if self.loop_from is not None:
            kept.update([position for position, group in enumerate(groups) if self.in_loop(group[0])][: 2 * most])
        causes = [at for at in range(focus, 0, -1) if any(_stalls_a_sequence(self.run.trace[i]) for i in groups[at])]
        for position in (*causes[: most // 2], *range(focus, 0, -1), *range(focus, last)):
            if len(kept) >= most:
                break
            kept.add(position)
        return kept


def staged_text(step: TraceStep, spell: Spelling = str) -> str:
    staged = [spell(name) for name in step.staged]
    return listed(staged, MOST_STAGED) if len(staged) > MOST_STAGED + 1 else ", ".join(staged)


def _violation(run: Run, property_id: str | None) -> Violation | None:
    """A lost request says more than a violation that nobody asked about."""
    asked = run.violation(property_id or HANG) or run.violation(CRASH)
    return asked or (None if run.first_loss else next(iter(run.violations), None))


def _stalls_a_sequence(step: TraceStep) -> bool:
    reaps = isinstance(step.event, events.Reaped)
    return reaps or any(isinstance(each, events.Backlogged) for each in events.effects_of(step.event))
