"""Check that an offline client's own file, under this folder, holds the figures of run/."""

import json
import sys
from pathlib import Path

BLOCK_BYTES = 32768
HEADER_BYTES = 7
WHOLE, LAST = 1, 4


def records(path):
    """Both clients write LevelDB's log format, after a header of their own."""
    data, at, pieces = path.read_bytes(), HEADER_BYTES, b""
    while at + HEADER_BYTES <= len(data):
        if (room := BLOCK_BYTES - at % BLOCK_BYTES) < HEADER_BYTES:
            at += room
            continue
        length, kind = int.from_bytes(data[at + 4 : at + 6], "little"), data[at + 6]
        pieces += data[at + HEADER_BYTES : at + HEADER_BYTES + length]
        at += HEADER_BYTES + length
        if kind in (WHOLE, LAST):
            yield pieces
            pieces = b""


def wandb_figures():
    from wandb.proto.wandb_internal_pb2 import Record

    (path,) = Path("wandb").glob("offline-run-*/*.wandb")
    for record in map(Record.FromString, records(path)):
        for item in record.history.item:
            yield item.key or "/".join(item.nested_key), json.loads(item.value_json)


def swanlab_figures():
    from swanlab.proto.swanlab.record.v1.record_pb2 import Record

    (path,) = Path("swanlog").glob("*/*.swanlab")
    for record in map(Record.FromString, records(path)):
        if record.HasField("scalar"):
            yield record.scalar.key, record.scalar.value.number


logged = {}
for name, value in {"wandb": wandb_figures, "swanlab": swanlab_figures}[sys.argv[1]]():
    logged.setdefault(name, []).append(value)

summary = json.loads(Path("run/summary.json").read_text())
ttft = summary["windows"][0]["metrics"]["ttft_ms"]
assert logged["summary/window/metrics/ttft_ms/p90"] == [ttft["p90"]], logged
assert logged["summary/cache/hit_rate"] == [summary["cache"]["hit_rate"]]
assert len(logged["live/requests"]) >= 3
assert logged["live/requests"][-1] == summary["requests"]["sent"]
assert all(ttft["min"] <= median <= ttft["max"] for median in logged["live/ttft_ms/p50"])
