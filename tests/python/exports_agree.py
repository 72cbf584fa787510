"""Check that a run folder's CSV, Parquet and SQLite files hold what its requests.jsonl does."""

import json
import subprocess
import sys
from pathlib import Path

import pandas

folder = Path(sys.argv[1])


def lines(name):
    return [json.loads(line) for line in (folder / name).read_bytes().splitlines()]


def rows(frame):
    return frame.astype(object).where(frame.notna(), None).to_dict("records")


def query(sql):
    command = ["sqlite3", "-json", folder / "requests.sqlite", sql]
    return json.loads(subprocess.run(command, capture_output=True, check=True).stdout)


records = lines("requests.jsonl")
assert len(records) > 5 and any(record["error"] for record in records)

csv = pandas.read_csv(folder / "requests.csv", float_precision="round_trip")
csv["conversation_id"] = csv["conversation_id"].str.removeprefix("'")
assert rows(csv) == records
assert rows(pandas.read_parquet(folder / "requests.parquet")) == records
assert query("SELECT * FROM requests") == records

payloads = query("SELECT * FROM payloads")
for payload in payloads:
    payload["chunk_times_ms"] = json.loads(payload["chunk_times_ms"])
assert payloads == lines("payloads.jsonl") and len(payloads) == len(records)
