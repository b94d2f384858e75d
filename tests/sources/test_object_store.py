"""URLs, against an S3 server on loopback."""

import json

import pytest

import hitmiss as hm
from tests import lakes, oracle
from tests.oracle import assert_rows
from tests.servers import s3_server

pytestmark = [pytest.mark.service, pytest.mark.filterwarnings("ignore")]
FRAME = oracle.predictions(0)
SECRET = "not-a-real-secret-key"


@pytest.fixture(scope="module")
def s3_url():
    with s3_server() as url:
        yield url


@pytest.fixture(scope="module")
def s3(s3_url, tmp_path_factory):
    """The environment that points a process at the server."""
    import boto3

    env = {
        "AWS_ENDPOINT_URL": s3_url,
        "AWS_ACCESS_KEY_ID": "tester",
        "AWS_SECRET_ACCESS_KEY": SECRET,
        "AWS_REGION": "us-east-1",
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_ALLOW_HTTP": "true",
        "AWS_EC2_METADATA_DISABLED": "true",
    }
    with pytest.MonkeyPatch.context() as patch:
        for name, value in env.items():
            patch.setenv(name, value)
        client, path = boto3.client("s3"), tmp_path_factory.mktemp("s3") / "upload"
    client.create_bucket(Bucket="bucket")
    for (h,), part in FRAME.partition_by("h", as_dict=True, include_key=False).items():
        for kind, write in {
            "parquet": part.write_parquet,
            "csv": part.write_csv,
            "jsonl": part.write_ndjson,
        }.items():
            write(path)
            client.upload_file(path, "bucket", f"{kind}/h={h}/part.{kind}")
    FRAME.write_parquet(path)
    for key in ("parquet/_temporary/0/h=0", "delta/h=0", "iceberg/data", "hudi/2027/01"):
        client.upload_file(path, "bucket", f"{key}/part.parquet")
    for key in ("delta/_delta_log/0.json", "iceberg/metadata/v1.metadata.json", "hudi/.hoodie/x"):
        client.put_object(Bucket="bucket", Key=key, Body=b"{}")
    hm.count(FRAME, by="h").save(path)
    client.upload_file(path, "bucket", "counts.parquet")
    return env


@pytest.mark.parametrize(
    "arguments",
    [
        ["s3://bucket/parquet/"],
        ["s3://bucket/parquet/*/*.parquet", "--engine", "duckdb"],
        ["s3://bucket/csv/*/*.csv"],
        ["s3://bucket/jsonl/h=0/part.jsonl", "s3://bucket/jsonl/h=1/part.jsonl"],
        ["s3://bucket/counts.parquet"],
        ["s3://bucket/parquet/**/*.parquet", "s3://bucket/parquet/h=0/part.parquet"],
    ],
)
def test_urls(s3, process, arguments):
    found = _reported(process, s3, *arguments, "--by", "h")
    assert_rows(hm.summary(FRAME, "y", "p", by="h"), found)


@pytest.mark.parametrize(
    "url",
    [
        "s3://bucket/absent.parquet",
        "s3://bucket/*.tsv",
        "{0}/bucket/absent.parquet?X-Amz-Signature=hush",
    ],
)
def test_a_failure_shows_no_credentials(s3, process, url):
    run = process("report", url.format(s3["AWS_ENDPOINT_URL"]), env=s3)
    _, errors = run.communicate()
    assert run.returncode == 2
    assert "bucket/" in errors
    assert not any(word in errors for word in (SECRET, "hush", "Traceback"))


@pytest.mark.parametrize(
    "path", ["delta/h=0/", "delta/h=0/*.parquet", "iceberg/data/*.parquet", "hudi/"]
)
def test_the_files_of_a_table_with_a_log_are_refused(s3, process, path):
    run = process("report", f"s3://bucket/{path}", env=s3)
    assert "is a table with a log" in run.communicate()[1]
    assert run.returncode == 2


def _reported(process, env, *arguments):
    out, errors = process("report", *arguments, "--format", "json", env=env).communicate()
    assert errors == ""
    return json.loads(out)["summary"]


def test_a_delta_table(s3, process):
    url, rows = "s3://bucket/lake/delta", FRAME.with_row_index("id").cast({"id": int})
    lakes.delta(url, rows.reverse().head(9), partition_by="h", storage_options=s3)
    table = lakes.delta(url, rows, mode="overwrite", storage_options=s3)
    table.delete("id < 10")
    expected = hm.summary(rows[10:], "y", "p", by="h")
    assert_rows(expected, _reported(process, s3, url, "--by", "h"))
    oracle.assert_same(hm.evaluate(table, by="h").summary, expected)


def test_an_iceberg_table(s3, process, tmp_path, request):
    settings = {
        "warehouse": "s3://bucket/lake",
        "s3.endpoint": s3["AWS_ENDPOINT_URL"],
        "s3.region": s3["AWS_REGION"],
        "s3.access-key-id": s3["AWS_ACCESS_KEY_ID"],
        "s3.secret-access-key": SECRET,
    }
    rows = FRAME.with_row_index("id").cast({"id": int})
    request.addfinalizer((catalog := lakes.catalog(tmp_path, **settings)).close)
    table = lakes.iceberg(catalog, rows.reverse().head(9))
    table.overwrite(rows.to_arrow())
    lakes.iceberg_deletes(table, positions=list(range(10)))
    expected = hm.summary(rows[10:], "y", "p")
    oracle.assert_same(hm.evaluate(table).summary, expected)
    rows[10:].select("id", answer="p").write_csv(tmp_path / "answers.csv")
    joined = ["--prediction", "answer", "--truth-from", table.metadata_location, "--on", "id"]
    assert_rows(expected, _reported(process, s3, "answers.csv", *joined))
    _, errors = process("report", table.location(), env=s3).communicate()
    assert errors.rstrip().endswith(table.metadata_location)
