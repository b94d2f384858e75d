"""URLs, against an S3 server on loopback."""

import json

import pytest

import hitmiss as hm
from tests import oracle
from tests.oracle import assert_rows
from tests.servers import free_port

pytestmark = [pytest.mark.service, pytest.mark.filterwarnings("ignore")]
FRAME = oracle.predictions(0)
SECRET = "not-a-real-secret-key"


@pytest.fixture(scope="module")
def s3(tmp_path_factory):
    """The environment that points a process at the server."""
    import boto3
    from moto.server import ThreadedMotoServer

    server = ThreadedMotoServer("127.0.0.1", port := free_port(), verbose=False)
    server.start()
    env = {
        "AWS_ENDPOINT_URL": f"http://127.0.0.1:{port}",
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
    yield env
    server.stop()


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
    out, errors = process(
        "report", *arguments, "--by", "h", "--format", "json", env=s3
    ).communicate()
    assert errors == ""
    assert_rows(hm.summary(FRAME, "y", "p", by="h"), json.loads(out)["summary"])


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
    "path", ["delta/", "delta/h=0/*.parquet", "iceberg/data/*.parquet", "hudi/"]
)
def test_a_table_with_a_log_is_refused(s3, process, path):
    run = process("report", f"s3://bucket/{path}", env=s3)
    assert "is a table with a log" in run.communicate()[1]
    assert run.returncode == 2
