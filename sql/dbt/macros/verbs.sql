{#- The three verbs. Each returns one SELECT; `relation` is a ref(), a source() or a CTE's name. -#}

{% macro per_class(relation, truth, prediction, by=[], weight=none, labels=none, metrics=none, zero_division=none, beta=1, confidence=none, weight_kind=none, order=none) -%}
  {%- set q = hitmiss.query(relation, truth, prediction, by, weight, labels, none, order, []) -%}
  {%- set known = hitmiss.formulas().per_class -%}
  {%- set metrics, confidence = hitmiss.unbounded(metrics, confidence) -%}
  {%- set names = known.always + (metrics if metrics is not none else known.default) -%}
  {{ hitmiss.shape_per_class(hitmiss.with_columns(q, known, names, zero_division, zero_division, beta, confidence, weight_kind)) }}
{{ q.d.ending }}
{%- endmacro %}

{% macro summary(relation, truth, prediction, by=[], weight=none, labels=none, positive=none, metrics=none, zero_division=none, beta=1, confidence=none, weight_kind=none, order=none, costs=none) -%}
  {{- hitmiss.summary_with({}, relation, truth, prediction, by, weight, labels, positive, metrics, zero_division, beta, confidence, weight_kind, order, costs) -}}
{%- endmacro %}

{#- Internal: a summary with `more` columns, each an aggregate over a group's classes. -#}
{% macro summary_with(more, relation, truth, prediction, by, weight, labels, positive, metrics, zero_division, beta, confidence, weight_kind, order, costs) -%}
  {%- set q = hitmiss.query(relation, truth, prediction, by, weight, labels, positive, order, hitmiss.prices(costs)) -%}
  {%- set known = hitmiss.formulas().summary -%}
  {%- set names = [] + known.always -%}
  {%- set metrics, confidence = hitmiss.unbounded(metrics, confidence) -%}
  {%- for name in (metrics if metrics is not none else known.default if positive is none else known.default_with_positive) -%}
    {%- do names.extend(known.averages[name] if positive is none and name in known.averages else [name]) -%}
  {%- endfor -%}
  {%- do hitmiss.require("no_costs", q.prices or not names | select("in", known.priced) | list) -%}
  {%- do names.extend(known.priced if q.prices else []) -%}
  {%- set sums, crossed = {}, {} -%}
  {%- for name in names %}{% do sums.update(known.pair_sums.get(name, {})) %}{% do crossed.update(known.crossed.get(name, {})) %}{% endfor -%}
  {%- set q = dict(q, pair_sums=sums, crossed=crossed, gap=known.gap, is_ordinal=names | select("in", known.ordinal) | list) -%}
  {%- set shown = known.if_any_class.format(zero_division) if zero_division in [0, 1] else zero_division -%}
  {%- set q = hitmiss.with_columns(q, known, names, zero_division, shown, beta, confidence, weight_kind) -%}
  {%- do q.columns.update(more) -%}
  {{ hitmiss.shape_summary(q) }}
{{ q.d.ending }}
{%- endmacro %}

{% macro confusion_matrix(relation, truth, prediction, by=[], weight=none, normalize=none, labels=none, order=none) -%}
  {%- do hitmiss.require("every_pair", labels in [none, "truth"]) -%}
  {%- set q = hitmiss.query(relation, truth, prediction, by, weight, labels, none, order, []) -%}
  {%- set known = hitmiss.formulas().confusion_matrix -%}
  {%- do hitmiss.one_of("normalize", normalize, [none] + known.normalize) -%}
  {%- set within = q.group_keys + ([] if normalize == "all" else [normalize]) -%}
  {%- set share = q.d.double.format("total") ~ " / NULLIF(SUM(total) OVER (" ~ hitmiss.shape_partition(within) ~ "), 0)" -%}
  {%- set names = known.always + (["share"] if normalize else []) -%}
  {{ hitmiss.shape_confusion_matrix(hitmiss.with_columns(q, {"columns": dict(known.columns, share={"sql": share})}, names, none, none, 1, none, none)) }}
{{ q.d.ending }}
{%- endmacro %}

{#- Fails for each group, or for the whole model, whose `metric` is under `floor` or is null,
    and if no row at all has the `positive` class. `metric` may be a bound, such as accuracy_low.
    Groups with fewer scored rows than `min_rows` are not judged, and it fails if none is left. -#}
{% test metric_at_least(model, truth, prediction, metric, floor, by=[], weight=none, labels=none, positive=none, zero_division=none, beta=1, confidence=none, weight_kind=none, order=none, min_rows=0) -%}
  {%- set plain = hitmiss.unbounded(metric, confidence)[0][0] -%}
  {%- if positive is none and plain in hitmiss.formulas().summary.averages -%}
    {%- do exceptions.raise_compiler_error("hitmiss: " ~ plain ~ " is a per-class metric. Give positive, or name an average such as " ~ plain ~ "_micro.") -%}
  {%- elif plain in hitmiss.formulas().lower_is_better or floor | float(none) is none -%}
    {%- do exceptions.raise_compiler_error("hitmiss: metric_at_least needs a metric that is better when higher, and a number as its floor.") -%}
  {%- elif (min_rows or 0) | float(-1) < 0 or (min_rows or 0) | float % 1 != 0 -%}
    {%- do exceptions.raise_compiler_error("hitmiss: min_rows must be a whole number, 0 or more.") -%}
  {%- endif -%}
  {%- set least = (min_rows or 0) | int -%}
  {%- set more = {"repeated_rows": "COALESCE(SUM(tp + fn), 0)"} if least and weight_kind == "frequency" else {} -%}
SELECT scores.* FROM (SELECT 1 AS one) AS always
LEFT JOIN (
SELECT each_group.*{% if positive is not none %}, SUM({{ adapter.quote("support") }}) OVER () AS positive_rows{% endif %} FROM (
{{ hitmiss.summary_with(more, model, truth, prediction, by, weight, labels, positive, [metric] + ([] if positive is none else ["support"]), zero_division, beta, confidence, weight_kind, order, none) }}
) AS each_group
) AS scores ON {{ "repeated_rows" if more else adapter.quote("rows") }} >= {{ least }}
WHERE {{ adapter.quote(metric) }} IS NULL OR {{ adapter.quote("rows") }} = 0 OR {{ adapter.quote(metric) }} < {{ floor | float }}
{%- if positive is not none %} OR positive_rows = 0{% endif %}
{%- endtest %}

{#- What follows is internal. Columns are SQL expressions, as is usual in dbt. -#}

{% macro query(relation, truth, prediction, by, weight, labels, positive, order, prices) -%}
  {%- set known = hitmiss.formulas() -%}
  {%- set dialect = known.adapters.get(target.type, target.type) -%}
  {%- do hitmiss.one_of("adapter", dialect, known.dialects | list) -%}
  {%- set d = known.dialects[dialect] -%}
  {%- set keys = [] -%}
  {%- set inputs = {} -%}
  {%- for column in hitmiss.listed(by) -%}
    {%- do keys.append("key_" ~ loop.index) -%}
    {%- do inputs.update({keys[-1]: column}) -%}
  {%- endfor -%}
  {%- do inputs.update({"truth": truth, "prediction": prediction}) -%}

  {%- set truth_only = labels == "truth" -%}
  {%- set labels = none if truth_only else labels -%}
  {%- do hitmiss.require("labels", labels is none or labels is not string and labels | length > 0) -%}
  {%- do hitmiss.require("order", order is none or order is not string and order | length > 0 and order | unique(true) | list == order | list) -%}
  {%- set classes = (labels or []) + ([] if positive is none else [positive]) -%}
  {%- do hitmiss.require("not_in_order", not order or truth_only or not classes | reject("in", order) | list) -%}
  {%- set kinds, priced = [], [] -%}
  {%- set named = hitmiss.literals(d, classes, kinds) -%}
  {%- for pair, price in prices -%}
    {%- set spelled = hitmiss.literals(d, pair[:1] if pair[1] is none else pair, kinds) -%}
    {%- do priced.append([spelled[0], spelled[1] if spelled[1:] else none, price]) -%}
  {%- endfor -%}
  {%- set marks = {"listed": "label IN (" ~ named[:labels | length] | join(", ") ~ ")" if labels else known.true_class if truth_only else "label IS NOT NULL" ~ (" AND occurs > 0" if named else "")} -%}
  {%- if positive is not none %}{% do marks.update({"is_positive": "label = " ~ named[-1]}) %}{% endif -%}

  {%- set faults = {"truth": {}, "prediction": {}} -%}
  {%- for name, wording in known.faults.items() -%}
    {%- set message = wording.format(truth=truth, prediction=prediction, weight=weight) -%}
    {%- set path = name.split(".") -%}
    {%- do (faults[path[0]] if path[1:] else faults).update({path[-1]: hitmiss.literal(d, message)}) -%}
  {%- endfor -%}
  {%- do return({
    "d": d, "source": relation, "group_keys": keys, "by": hitmiss.listed(by), "inputs": inputs, "weight": weight,
    "named": named, "order": hitmiss.literals(d, order or [], kinds), "prices": priced, "truth_only": truth_only,
    "named_as_text": kinds | unique | list, "marks": marks, "faults": faults,
    "tn": known.tn.weighted if weight else known.tn.plain,
  }) -%}
{%- endmacro %}

{#- Classes as SQL. Whether each is text is added to `kinds`. -#}
{% macro literals(d, classes, kinds) -%}
  {%- set spelled = [] -%}
  {%- for class in classes -%}
    {%- do hitmiss.require("class", class is string or class is number and class % 1 == 0) -%}
    {%- do kinds.append(class is string) -%}
    {%- do spelled.append(hitmiss.literal(d, class)) -%}
  {%- endfor -%}
  {%- do return(spelled) -%}
{%- endmacro %}

{#- Each pair and its price. Unless it is listed, abstaining costs the most that the truth can. -#}
{% macro prices(costs) -%}
  {%- if costs is none %}{% do return([]) %}{% endif -%}
  {%- do hitmiss.require("prices", costs is mapping and costs) -%}
  {%- set dearest = {} -%}
  {%- for pair, price in costs.items() -%}
    {%- do hitmiss.require("prices", pair is sequence and pair is not string and pair | length == 2 and price is number and price >= 0 and price * 0 == 0) -%}
    {%- do dearest.update({(pair[0], none): [price, dearest.get((pair[0], none), 0)] | max}) -%}
  {%- endfor -%}
  {%- do dearest.update(costs) -%}
  {%- do return(dearest.items() | list) -%}
{%- endmacro %}

{#- A bound among `metrics` asks for its proportion, and for an interval. -#}
{% macro unbounded(metrics, confidence) -%}
  {%- if metrics is none %}{% do return((none, confidence)) %}{% endif -%}
  {%- set formulas = hitmiss.formulas() -%}
  {%- set names = [] -%}
  {%- for name in hitmiss.listed(metrics) -%}
    {%- set plain, _, ending = name.rpartition("_") -%}
    {%- do hitmiss.require("no_proportion", ending not in formulas.staged_bounds or plain in formulas.summary.shares) -%}
    {%- do names.append(plain if ending in formulas.staged_bounds else name) -%}
  {%- endfor -%}
  {%- do return((names, formulas.default_confidence if confidence is none and names != hitmiss.listed(metrics) else confidence)) -%}
{%- endmacro %}

{% macro with_columns(q, known, names, zero_division, shown, beta, confidence, weight_kind) -%}
  {%- set formulas = hitmiss.formulas() -%}
  {%- do hitmiss.one_of("zero_division", zero_division, [none, 0, 1, "skip"]) -%}
  {%- do hitmiss.one_of("confidence", confidence, [none] + formulas.quantiles | list) -%}
  {%- do hitmiss.one_of("weight_kind", weight_kind, [none] + formulas.weight_kinds) -%}
  {%- do hitmiss.require("weight_kind", q.weight or weight_kind is none) -%}
  {%- do hitmiss.require("beta", beta is number and beta >= 0 and beta * 0 == 0) -%}
  {%- set holes = {
    "undefined": "NULL" if shown in [none, "skip"] else shown,
    "in_mean": "NULL" if zero_division == "skip" else zero_division or 0,
    "beta": beta | float,
    "z": formulas.quantiles.get(confidence),
  } -%}
  {%- set squares = confidence and q.weight and weight_kind != "frequency" -%}
  {%- set columns, bounds, shares = {}, [], {} -%}
  {%- for asked in names -%}
    {%- do hitmiss.one_of("metric", asked, known.columns | list) -%}
    {%- set has_bounds = confidence and asked in known.shares -%}
    {%- for name in [asked] + ([asked ~ "_low", asked ~ "_high"] if has_bounds else []) -%}
      {%- if name in q.by %}{% do exceptions.raise_compiler_error("hitmiss: " ~ formulas.name_taken.format(name)) %}{% endif -%}
      {%- set column = known.columns[name] -%}
      {%- set sql = (formulas.staged_bounds[name.split("_")[-1]] if squares and name != asked else column.sql).format(name=asked, **holes) -%}
      {%- set whole = column.type == "rows" or column.type == "amount" and not q.weight -%}
      {%- do columns.update({adapter.quote(name): q.d.bigint.format(sql) if whole else sql}) -%}
      {%- if name != asked %}{% do bounds.append(adapter.quote(name)) %}{% do shares.update({asked: known.shares[asked]}) %}{% endif -%}
    {%- endfor -%}
  {%- endfor -%}
  {%- do hitmiss.require("no_proportion", not confidence or bounds) -%}
  {%- do return(dict(q, columns=columns, squares=squares, bounds=bounds, shares=shares, stages=formulas.stages)) -%}
{%- endmacro %}

{% macro literal(d, value) -%}
  {%- if value is string -%}
    {%- do return("'" ~ value.replace("\\", d.backslash).replace("'", d.quote).replace("\n", d.newline) ~ "'") -%}
  {%- endif -%}
  {%- do return(value | string | upper) -%}
{%- endmacro %}

{% macro listed(value) -%}
  {%- do return([value] if value is string else value | list) -%}
{%- endmacro %}

{% macro require(rule, holds) -%}
  {%- if not holds %}{% do exceptions.raise_compiler_error("hitmiss: " ~ hitmiss.formulas().rules[rule]) %}{% endif -%}
{%- endmacro %}

{% macro one_of(what, value, choices) -%}
  {%- if value not in choices -%}
    {%- do exceptions.raise_compiler_error('hitmiss: there is no ' ~ what ~ ' "' ~ value ~ '". Choose from: ' ~ choices | join(", ")) -%}
  {%- endif -%}
{%- endmacro %}
