"""Every way into hitmiss behind one call, `door(verb, frame, truth, prediction, **options)`."""

import json

import polars as pl
from typer.testing import CliRunner

import hitmiss as hm
from hitmiss.cli import app

AVERAGES = ("macro", "micro", "weighted")


def listed(value):
    return [] if value is None else [value] if isinstance(value, str) else list(value)


def eager(verb, frame, *columns, **options):
    return getattr(frame.hm, verb)(*columns, **options)


def lazy(verb, frame, *columns, **options):
    return getattr(hm, verb)(frame.lazy(), *columns, **options).collect(engine="streaming")


def select(database):
    def door(verb, frame, *columns, **options):
        table = database.load(frame)
        return database.query(hm.to_sql(verb, table, *columns, dialect=database.dialect, **options))

    return door


def quoted(name):
    return '"' + name.replace('"', '""') + '"'


def literal(value):
    if isinstance(value, str):
        return "'" + value.replace("'", "''") + "'"
    if isinstance(value, list):
        return f"[{', '.join(map(literal, value))}]"
    return f"'{value}'::DOUBLE" if value in (float("inf"), float("-inf")) else repr(value)


def macro_arguments(options):
    special = {
        "weight": quoted,
        "metrics": lambda x: literal(listed(x)),
        "by": lambda x: (
            quoted(x) if isinstance(x, str) else f"struct_pack({', '.join(map(quoted, x))})"
        ),
    }
    given = {k: v for k, v in options.items() if v is not None and v != []}
    return "".join(f", {k} := {special.get(k, literal)(v)}" for k, v in given.items())


def table_macro(database, load=None):
    def door(verb, frame, truth, prediction, **options):
        if isinstance(prediction, dict):
            verb, options["labels"] = verb.replace("summary", "averages"), list(prediction)
            second = f"[{', '.join(map(quoted, prediction.values()))}]"
        else:
            second = quoted(prediction)
        source = (load or database.load)(frame)
        arguments = f"'{source}', {quoted(truth)}, {second}{macro_arguments(options)}"
        return database.query(f"FROM hm_{verb}({arguments})")

    return door


def parquet_macro(database):
    """The scores of a table are grouped, and those of a small Parquet file are not."""
    return table_macro(database, database.parquet)


def batch(source, **fixed):
    def door(verb, frame, truth, prediction, **options):
        options["matrix"] = verb == "confusion_matrix"
        role = "score" if verb.startswith("score_") else "prediction"
        given = {"truth": truth, role: prediction, **source(frame), **fixed, **options}
        return getattr(hm.evaluate(**given), verb.removeprefix("score_"))

    return door


def command_line(database):
    def door(verb, frame, truth, prediction, **options):
        arguments = ["report", str(database.parquet(frame)), "--format", "json", "--matrix"]
        for name, value in {"truth": truth, "prediction": prediction, **options}.items():
            for x in value if isinstance(value, list) else [] if value is None else [value]:
                arguments.append(f"--{name.replace('_', '-')}={x}")
        result = CliRunner().invoke(app, arguments)
        if result.exit_code:
            raise hm.HitmissError(result.stderr)
        return pl.DataFrame(json.loads(result.stdout)[verb], infer_schema_length=None)

    return door


def aggregates(run):
    """A summary's scores from aggregates. `run` gets (output, metric, options) for each."""

    def door(verb, frame, truth, second, *, metrics, by=None, positive=None, **options):
        calls = []
        for name in listed(metrics):
            metric, _, average = name.rpartition("_")
            own = dict(options)
            if average in AVERAGES:
                own["average"] = average
            elif (metric := name) not in hm.METRICS or not hm.METRICS[name].overall:
                own["positive"] = positive
                own.pop("labels", None)
            if metric != "fbeta":
                own.pop("beta", None)
            calls.append((name, metric, own))
        return run(frame, truth, second, listed(by), calls)

    return door


def _expressions(frame, truth, second, by, calls):
    columns = [getattr(hm, metric)(truth, second, **options) for _, metric, options in calls]
    return (
        frame.group_by(by).agg(columns).sort(by, nulls_last=True) if by else frame.select(columns)
    )


expression = aggregates(_expressions)


def aggregate_macro(database):
    def run(frame, truth, second, by, calls):
        columns = [
            f"hm_{metric}({quoted(truth)}, {quoted(second)}{macro_arguments(options)}) AS {name}"
            for name, metric, options in calls
        ]
        items = ", ".join([*map(quoted, by), *columns])
        return database.query(
            f"SELECT {items} FROM {database.load(frame)} GROUP BY ALL ORDER BY ALL"
        )

    return aggregates(run)
