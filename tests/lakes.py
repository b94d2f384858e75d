"""Real Delta and Iceberg tables, with the deletes that their Python libraries cannot write."""

import json
import struct
import zlib
from pathlib import Path
from uuid import uuid4

import pyarrow as pa
import pyarrow.parquet as pq


def delta(path, frame, **options):
    from deltalake import DeltaTable, write_deltalake

    write_deltalake(path, frame.to_arrow(), **options)
    return DeltaTable(path, storage_options=options.get("storage_options"))


def delta_actions(path, kind):
    """Those in the log, oldest first."""
    commits = sorted(Path(path, "_delta_log").glob("*.json"))
    lines = (json.loads(line) for x in commits for line in x.read_text().splitlines())
    return [x[kind] for x in lines if kind in x]


def delta_commit(path, *actions):
    version = len(list((log := Path(path, "_delta_log")).glob("*.json")))
    (log / f"{version:020}.json").write_text("\n".join(map(json.dumps, actions)))


def delta_deletion_vector(path, rows):
    """Mark these rows of the table's newest file as deleted, as the Delta protocol lays out."""
    from pyroaring import BitMap64

    bitmap = struct.pack("<I", 1681511377) + BitMap64(rows).serialize()
    file = Path(path, f"deletion_vector_{uuid4()}.bin").absolute()
    file.write_bytes(
        struct.pack(">BI", 1, len(bitmap)) + bitmap + struct.pack(">I", zlib.crc32(bitmap))
    )
    vector = {"storageType": "p", "pathOrInlineDv": file.as_uri(), "offset": 1}
    vector |= {"sizeInBytes": len(bitmap), "cardinality": len(rows)}
    added = delta_actions(path, "add")[-1]
    removed = {"path": added["path"], "dataChange": True, "deletionTimestamp": 0}
    delta_commit(path, {"remove": removed}, {"add": added | {"deletionVector": vector}})


def catalog(folder, **settings):
    from pyiceberg.catalog.sql import SqlCatalog

    settings = {"uri": f"sqlite:///{folder}/catalog.db", "warehouse": f"file://{folder}"} | settings
    (made := SqlCatalog("test", **settings)).create_namespace("ns")
    return made


def iceberg(catalog, frame, partition=None, name="t"):
    table = catalog.create_table(f"ns.{name}", frame.to_arrow().schema)
    if partition:
        with table.update_spec() as spec:
            spec.add_identity(partition)
    table.append(frame.to_arrow())
    return table


def iceberg_deletes(table, *, positions=None, equal=None):
    """Commit a delete file: for these rows of the table's one data file, or a frame's values."""
    from pyiceberg import manifest
    from pyiceberg.io.pyarrow import schema_to_pyarrow
    from pyiceberg.typedef import Record

    class Writer(manifest.ManifestWriterV2):
        def content(self):
            return manifest.ManifestContent.DELETES

    [task] = table.scan().plan_files()
    if equal is None:
        ids = {"file_path": (pa.string(), 2147483546), "pos": (pa.int64(), 2147483545)}
        fields = [pa.field(x, t, False, {"PARQUET:field_id": str(i)}) for x, (t, i) in ids.items()]
        rows = pa.table([[task.file.file_path] * len(positions), positions], pa.schema(fields))
    else:
        rows = equal.to_arrow().cast(schema_to_pyarrow(table.schema().select(*equal.columns)))
    path = f"{table.location()}/data/{uuid4()}-deletes.parquet"
    with table.io.new_output(path).create() as file:
        pq.write_table(rows, file)
    deletes = manifest.DataFile.from_args(
        content=manifest.DataFileContent(1 if equal is None else 2),
        file_path=path,
        file_format=manifest.FileFormat.PARQUET,
        partition=Record(),
        record_count=len(rows),
        file_size_in_bytes=len(table.io.new_input(path)),
        equality_ids=None
        if equal is None
        else [table.schema().find_field(x).field_id for x in equal.columns],
    )
    deletes.spec_id = 0
    with table.transaction() as change, change.update_snapshot().fast_append() as append:
        append.new_manifest_writer = lambda spec: Writer(
            spec, table.schema(), append.new_manifest_output(), append.snapshot_id, "deflate"
        )
        append.append_data_file(deletes)
