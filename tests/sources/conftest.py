import duckdb
import pytest

_OBJECTS = {
    "polars": lambda frame: frame,
    "lazy": lambda frame: frame.lazy(),
    "pandas": lambda frame: frame.to_pandas(),
    "stream": lambda frame: frame.to_arrow().to_reader(),
    "relation": lambda frame: duckdb.connect().from_arrow(frame.to_arrow()),
}


@pytest.fixture
def stored(tmp_path):
    """A function from a frame to a file or an object of some kind that holds it."""

    def store(frame, kind):
        if kind in _OBJECTS:
            return _OBJECTS[kind](frame)
        path = tmp_path / f"{len(list(tmp_path.iterdir()))}.{kind}"
        getattr(frame, f"write_{kind}")(path)
        return path

    return store
