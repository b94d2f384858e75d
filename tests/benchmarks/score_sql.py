"""Hand-written DuckDB queries for scores. Each gives a column x for each group g of the file {0}.

All are right on ties. Those named "in order" count along a sorted subquery, and the others use
windows as any database has them.
"""

AUC = {
    "ranks": """
        SELECT g, (sum(y * (low + high)) - sum(y) * (sum(y) + 1)) / (2 * sum(y) * sum(1 - y)) AS x
        FROM (
          SELECT g, y, rank() OVER up AS low, count(*) OVER up AS high
          FROM '{0}' WINDOW up AS (PARTITION BY g ORDER BY s)
        ) GROUP BY g""",
    "steps": """
        SELECT g, sum(p * (under - n / 2)) / (sum(p) * sum(n)) AS x
        FROM (
          SELECT g, sum(y)::DOUBLE AS p, count(*) - p AS n,
            sum(n) OVER (PARTITION BY g ORDER BY s ROWS UNBOUNDED PRECEDING) AS under
          FROM '{0}' GROUP BY g, s
        ) GROUP BY g""",
    # Rows are numbered, and only those with an equal neighbour are grouped, to share a rank.
    "in order": """
        WITH numbered AS (
          SELECT g, y, row_number() OVER () AS i,
            if(s = lag(s) OVER () OR s = lead(s) OVER (), s, NULL) AS tie
          FROM (FROM '{0}' ORDER BY g, s)
        ), ties AS (
          SELECT g, sum(y) AS p, count(*) AS n, min(i) AS low,
            if(tie IS NULL, sum(y * i), p * (low + (n - 1) / 2)) AS ranks
          FROM numbered GROUP BY g, tie
        )
        SELECT g, (sum(ranks) - sum(p) * (min(low) + (sum(p) - 1) / 2)) / (sum(p) * sum(n - p)) AS x
        FROM ties GROUP BY g""",
}

# With a tie's negatives first, F1 is never higher inside a tie than at one of its ends.
BEST_F1 = {
    "rows": """
        SELECT g, max(f1) AS x FROM (
          SELECT g, 2 * sum(y) OVER above
            / (count(*) OVER above + sum(y) OVER (PARTITION BY g)) AS f1
          FROM '{0}' WINDOW above AS (PARTITION BY g ORDER BY s DESC, y ROWS UNBOUNDED PRECEDING)
        ) GROUP BY g""",
    "steps": """
        SELECT g, max(f1) AS x FROM (
          SELECT g, 2 * sum(p) OVER above / (sum(n) OVER above + sum(p) OVER (PARTITION BY g)) AS f1
          FROM (SELECT g, s, sum(y)::DOUBLE AS p, count(*)::DOUBLE AS n FROM '{0}' GROUP BY ALL)
          WINDOW above AS (PARTITION BY g ORDER BY s DESC ROWS UNBOUNDED PRECEDING)
        ) GROUP BY g""",
    "in order": """
        WITH totals AS (
          SELECT g, sum(y)::BIGINT AS p, (sum(p) OVER (ORDER BY g) - p)::BIGINT AS p_before,
            (sum(count(*)) OVER (ORDER BY g) - count(*))::BIGINT AS n_before
          FROM '{0}' GROUP BY g
        ), hits AS (
          SELECT g, n, row_number() OVER () AS tp
          FROM (SELECT g, y, row_number() OVER () AS n FROM (FROM '{0}' ORDER BY g, s DESC, y))
          WHERE y = 1
        )
        SELECT g, max(2 * (tp - p_before) / (n - n_before + p)) AS x
        FROM hits JOIN totals USING (g) GROUP BY g""",
}

_BINS = {"doubles": "floor(s * {})", "integers": "floor(s * {})::INT"}
CURVE = {
    name: "SELECT g, sum(y)::DOUBLE * (bin + 1) AS x "
    f"FROM (SELECT *, {x.format(100)} AS bin FROM '{{0}}') GROUP BY g, bin"
    for name, x in _BINS.items()
}
CALIBRATION = {
    name: f"SELECT g, avg(s) AS x, avg(y) FROM '{{0}}' GROUP BY g, {x.format(10)}"
    for name, x in _BINS.items()
}
