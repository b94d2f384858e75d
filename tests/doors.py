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
    if isinstance(value, tuple):
        return f"({', '.join(map(literal, value))})"
    if isinstance(value, dict):
        return f"MAP {{{', '.join(f'{literal(k)}: {literal(x)}' for k, x in value.items())}}}"
    if value is None:
        return "NULL"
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
    return "".join(f", {quoted(k)} := {special.get(k, literal)(v)}" for k, v in given.items())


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
        role = "score" if verb.startswith(("score_", "best_")) else "prediction"
        given = {"truth": truth, role: prediction, **source(frame), **fixed, **options}
        return getattr(hm.evaluate(**given), verb.removeprefix("score_"))

    return door


def _flag_values(name, value):
    if name == "costs" and value:
        return [
            f"{quoted(str(truth))}:{'' if given is None else quoted(str(given))}={price}"
            for (truth, given), price in value.items()
        ]
    if isinstance(value, dict):
        return [f"{key}={'' if x is None else x}" for key, x in value.items()]
    return value if isinstance(value, list) else [] if value is None else [value]


def flags(options):
    """The options as the command line spells them."""
    spelled = []
    for name, value in options.items():
        flag = f"--{name.replace('_', '-')}"
        if name == "logits":
            spelled += [flag] * bool(value)
        else:
            spelled += [f"{flag}={x}" for x in _flag_values(name, value)]
    return spelled


def command_line(database):
    def door(verb, frame, truth, prediction, **options):
        arguments = ["report", str(database.parquet(frame)), "--format", "json", "--matrix"]
        arguments += flags({"truth": truth, "prediction": prediction, **options})
        result = CliRunner().invoke(app, arguments)
        if result.exit_code:
            raise hm.HitmissError(result.stderr)
        return pl.DataFrame(json.loads(result.stdout)[verb], infer_schema_length=None)

    return door


def aggregates(run):
    """A summary's scores from aggregates. `run` gets (output, metric, options) for each."""

    def door(verb, frame, truth, second, *, metrics, by=None, positive=None, **options):
        calls, priced = [], ["mean_cost"] if options.get("costs") else []
        for name in dict.fromkeys([*listed(metrics), *priced]):
            metric, _, average = name.rpartition("_")
            own = dict(options)
            if average in AVERAGES:
                own["average"] = average
            elif (metric := name) not in hm.METRICS or not hm.METRICS[name].overall:
                own["positive"] = positive
                own.pop("labels", None)
            if metric != "fbeta":
                own.pop("beta", None)
            if metric != "mean_cost":
                own.pop("costs", None)
            if metric not in hm.METRICS or not hm.METRICS[metric].is_ordinal:
                own.pop("order", None)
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
