"""A password is in no message, wherever the URL is put and whatever the password holds."""

import traceback
from urllib.parse import quote

import pytest

import hitmiss as hm
from tests.oracle import spelled
from tests.servers import free_port

PASSWORDS = [
    "hush",
    "hush sesame",
    "hush%sesame",
    "hush%41",
    "hush@sesame",
    "123 hush",
    "hush/sesame?x=1",
    "hush'\\sesame#",
]


def url(password, scheme="postgresql"):
    """Of a port on this machine at which nothing listens."""
    return f"{scheme}://me:{password}@127.0.0.1:{free_port()}/db"


def assert_hidden(text):
    assert "hush" not in text
    assert "sesame" not in text


@pytest.mark.parametrize("password", PASSWORDS)
@pytest.mark.parametrize(
    "arguments",
    [
        "URL",
        "URL --table t",
        "--URL",
        "sql URL",
        "sql URL t --truth y --prediction p",
        "sql summary URL --truth y --prediction p",
        "sql summary t URL --truth y --prediction p",
        "report URL",
        "report t.csv --engine URL",
        "report t.csv --engine=URL",
        "report t.csv --truth URL",
        "report t.csv --on y --truth-from=URL",
        "report t.csv --output URL",
        "report t.csv --require URL",
        "report t.csv --where URL",
    ],
)
def test_the_command_line(cli, password, arguments):
    spelled("a", "a").write_csv("t.csv")
    result = cli(*(x.replace("URL", url(password)) for x in arguments.split()))
    assert result.exit_code == 2
    assert_hidden(result.output)


@pytest.mark.parametrize("password", PASSWORDS)
def test_python(password):
    calls = [
        lambda: hm.evaluate(url(password)),
        lambda: hm.evaluate(f"host=h password={quote(password)}"),
        lambda: hm.to_sql("summary", url(password), "y", "p"),
    ]
    for call in calls:
        with pytest.raises(hm.HitmissError) as caught:
            call()
        assert_hidden("".join(traceback.format_exception(caught.value)))


@pytest.mark.service
@pytest.mark.parametrize("password", ["hush", "hush sesame", "hush%sesame", "hush%41", "123 hush"])
def test_a_server_that_refuses_the_password(cli, postgres_url, password):
    result = cli(
        "report", f"postgresql://tester:{password}@{postgres_url.partition('@')[2]}", "--table=t"
    )
    assert result.exit_code == 2
    assert_hidden(result.output)


def test_an_argument_that_looks_like_a_url_arrives_whole(cli):
    links = ["http://a:one@b", "http://a:two@b"]
    spelled("aa", "ab", link=links).write_csv("t.csv")
    result = cli("report", "t.csv", "--where", f"link = '{links[0]}'", "--require", "accuracy>=1")
    assert result.exit_code == 0
    assert cli("count", "t.csv", "-o", "pwd=2.parquet").exit_code == 0
    assert hm.evaluate("pwd=2.parquet").summary["rows"].item() == 2
