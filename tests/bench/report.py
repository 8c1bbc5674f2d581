"""The results as Markdown and as JSON."""

import json
from collections.abc import Mapping, Sequence

from table import ALTERNATIVES, LIMIT, Column, Row


def number(value: float) -> str:
    """Three significant digits."""
    rounded = float(f"{value:.3g}")
    return f"{rounded:,.0f}" if rounded >= 100 else f"{rounded:g}"


def _targets(row: Row) -> str:
    figures = row.figures
    return "; ".join(
        f"{target}: {'met' if target.is_met(figures) else '**missed**'}"
        f" ({number(target.value(figures))})"
        for target in row.targets
    )


def _cells(row: Row, columns: Sequence[Column], notes: Sequence[str]) -> list[str]:
    figures = row.figures
    lead, of_limit = row.lead_over(ALTERNATIVES), row.lead_over([LIMIT])
    return [
        row.title + (f" [{notes.index(row.note) + 1}]" if row.note else ""),
        row.unit + (" ↓" if row.lower_is_better else ""),
        *(number(figures[column]) if column in figures else "" for column in columns),
        f"{number(lead)}×" if lead else "",
        f"{of_limit:.0%}" if of_limit else "",
        _targets(row),
    ]


def markdown(rows: Sequence[Row], setting: Mapping[str, str], gaps: Mapping[str, str]) -> str:
    """`gaps` says, for each group that gave no rows or not all, why."""
    columns = [column for column in Column if any(column in row.samples for row in rows)]
    notes = list(dict.fromkeys(row.note for row in rows if row.note))
    table = [
        ["", "unit", *(column.value for column in columns), "lead", "of limit", "targets"],
        ["---", "---", *["--:"] * (len(columns) + 2), "---"],
        *(_cells(row, columns, notes) for row in rows),
    ]
    verdicts = [target.is_met(row.figures) for row in rows for target in row.targets]
    lines = [
        *("| " + " | ".join(cells) + " |" for cells in table),
        "",
        f"{sum(verdicts)} of {len(verdicts)} targets are met. Each figure is the median of its",
        "repeats, and ↓ marks a row where less is better. *Lead* and *of limit* set hfcache's best",
        "column against the best alternative and against the limit.",
        "",
        *(f"{position}. {note}" for position, note in enumerate(notes, 1)),
        "",
        *(f"- {name}: {value}" for name, value in setting.items()),
        *(f"- **Not measured: {group}**: {why}" for group, why in gaps.items()),
    ]
    return "\n".join(lines) + "\n"


def _raw(row: Row) -> dict[str, object]:
    figures = row.figures
    return {
        "title": row.title,
        "unit": row.unit,
        "lowerIsBetter": row.lower_is_better,
        "note": row.note,
        "samples": {column.value: list(each) for column, each in row.samples.items()},
        "targets": [
            {"target": str(target), "value": target.value(figures), "met": target.is_met(figures)}
            for target in row.targets
        ],
    }


def raw_json(rows: Sequence[Row], setting: Mapping[str, str], gaps: Mapping[str, str]) -> str:
    document = {"version": 1, "setting": setting, "rows": list(map(_raw, rows)), "gaps": gaps}
    return json.dumps(document, indent=1, ensure_ascii=False) + "\n"
