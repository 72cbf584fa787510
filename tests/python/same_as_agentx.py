"""Replays WEKA traces with convbench and with agentx-harness, and compares what each sends.

Both clients get the same copies of the traces, with their times divided by --speed, and the same
recording server. The result is one JSON object for each trace.

The harness decodes slices of tokens, and a real tokenizer counts that text 1% or 2% shorter. So it
gets a tokenizer with a token for each character, in which its lengths are those that it meant.
"""

import argparse
import asyncio
import hashlib
import json
import pickle
import time
from collections import defaultdict
from pathlib import Path

import numpy
from aiohttp import web
from tokenizers import Tokenizer, decoders, models

SESSION_HEADER = "X-Correlation-ID"
ROLES = {"system": -1, "user": -2, "assistant": -3}


def sped_up(entry, speed):
    entry = dict(entry)
    for key in ["t", "api_time", "think_time"]:
        if entry.get(key) is not None:
            entry[key] /= speed
    if entry.get("duration_ms") is not None:
        entry["duration_ms"] = round(entry["duration_ms"] / speed)
    if "requests" in entry:
        entry["requests"] = [sped_up(inner, speed) for inner in entry["requests"]]
    return entry


def character_tokenizer(folder):
    vocabulary = {chr(code): code for code in range(128)}
    tokenizer = Tokenizer(models.BPE(vocabulary, [], unk_token="?"))
    tokenizer.decoder = decoders.Fuse()
    folder.mkdir(exist_ok=True)
    tokenizer.save(str(folder / "tokenizer.json"))
    config = {"tokenizer_class": "PreTrainedTokenizerFast", "clean_up_tokenization_spaces": False}
    (folder / "tokenizer_config.json").write_text(json.dumps(config))
    return tokenizer


class Recorder:
    """A server that notes each request, and takes longer over a longer answer."""

    def __init__(self):
        self.streams = defaultdict(list)
        self.texts = {}

    async def chat(self, request):
        body = await request.json()
        limit = body.get("max_completion_tokens") or body["max_tokens"]
        noted = {"start": time.monotonic(), "limit": limit, "messages": []}
        for message in body["messages"]:
            key = hashlib.sha1(message["content"].encode()).digest()
            self.texts.setdefault(key, message["content"])
            noted["messages"].append((message["role"], key))
        await asyncio.sleep(noted["start"] + 0.1 + min(limit, 2000) / 5000 - time.monotonic())
        noted["end"] = time.monotonic()
        self.streams[request.headers[SESSION_HEADER]].append(noted)
        chunk = {
            "object": "chat.completion.chunk",
            "choices": [{"index": 0, "delta": {"content": "ok"}, "finish_reason": "length"}],
            "usage": {"prompt_tokens": 1, "completion_tokens": 1, "total_tokens": 2},
        }
        events = f"data: {json.dumps(chunk)}\n\ndata: [DONE]\n\n"
        return web.Response(text=events, content_type="text/event-stream")


async def record(command, log):
    """Runs the command, which has {url} in it, and returns what the server got."""
    recorder = Recorder()
    app = web.Application(client_max_size=1 << 28)
    app.router.add_post("/v1/chat/completions", recorder.chat)
    runner = web.AppRunner(app)
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", 0).start()
    url = f"http://127.0.0.1:{runner.addresses[0][1]}"
    with log.open("w") as output:
        arguments = [str(word).replace("{url}", url) for word in command]
        client = await asyncio.create_subprocess_exec(*arguments, stdout=output, stderr=output)
        await client.wait()
    await runner.cleanup()
    assert recorder.streams, log.read_text()
    return dict(recorder.streams), recorder.texts


def recording(name, command, folder):
    """A recording takes minutes, so one that is in the folder is used again."""
    saved = folder / f"{name}.pickle"
    if not saved.exists():
        saved.write_bytes(pickle.dumps(asyncio.run(record(command, folder / f"{name}.log"))))
    return pickle.loads(saved.read_bytes())


def pair_streams(ours, theirs):
    """The harness names its sessions at random, so a stream is known by its answers' lengths."""
    candidates = defaultdict(list)
    for requests in sorted(theirs.values(), key=lambda requests: requests[0]["start"]):
        candidates[tuple(request["limit"] for request in requests)].append(requests)
    trees = defaultdict(list)
    for name, requests in sorted(ours.items(), key=lambda item: item[1][0]["start"]):
        found = candidates[tuple(request["limit"] for request in requests)]
        trees[name.split("/")[0]].append((requests, found.pop(0) if found else None))
    return trees


def sizes(requests, texts, tokenizer):
    """Each request's tokens, and the most that it shares with an earlier one."""
    keys = list({key for request in requests for _, key in request["messages"]})
    encoded = tokenizer.encode_batch_fast([texts[key] for key in keys], add_special_tokens=False)
    tokens = {key: numpy.array(own.ids, dtype=numpy.int32) for key, own in zip(keys, encoded)}
    prompts, rows = [], []
    for request in requests:
        parts = [[[ROLES[role]], tokens[key]] for role, key in request["messages"]]
        prompt = numpy.concatenate([piece for part in parts for piece in part]).astype(numpy.int32)
        shared = 0
        for earlier in prompts:
            length = min(len(prompt), len(earlier))
            differs = prompt[:length] != earlier[:length]
            shared = max(shared, differs.argmax() if differs.any() else length)
        prompts.append(prompt)
        rows.append([(prompt >= 0).sum(), (prompt[:shared] >= 0).sum()])
    return numpy.array(rows)


def joins(streams):
    """For each sub-agent, the first of the root's requests that was sent after it had ended."""
    root = streams[0]
    return [sum(own["start"] < stream[-1]["end"] for own in root) for stream in streams[1:]]


def compare(name, pairs, texts, tokenizers):
    result = {"trace": name, "streams": len(pairs)}
    result["unmatched_streams"] = sum(theirs is None for _, theirs in pairs)
    ours, theirs = zip(*[pair for pair in pairs if pair[1]]) if pairs[0][1] else ([], [])
    if not ours:
        return result
    requests = [[own for stream in side for own in stream] for side in [ours, theirs]]
    roles = [[[role for role, _ in own["messages"]] for own in side] for side in requests]
    starts = numpy.array([[own["start"] - side[0]["start"] for own in side] for side in requests])
    our_sizes, their_sizes = [sizes(side, texts, own) for side, own in zip(requests, tokenizers)]
    differences = numpy.abs(our_sizes - their_sizes).max(axis=0)
    return result | {
        "requests": len(requests[0]),
        "other_roles": sum(one != other for one, other in zip(*roles)),
        "length_difference": int(differences[0]),
        "shared_difference": int(differences[1]),
        "other_joins": sum(one != other for one, other in zip(joins(ours), joins(theirs))),
        "length_sec": starts[1].max(),
        "start_difference": numpy.abs(starts[0] - starts[1]).max() / starts[1].max(),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("traces", nargs="+", type=Path)
    for flag in ["--convbench", "--aiperf", "--model", "--folder"]:
        parser.add_argument(flag, type=Path, required=True)
    parser.add_argument("--speed", type=float, default=1)
    parser.add_argument("--idle-cap", default="3", help="in seconds, for both clients")
    parser.add_argument("--duration", required=True, help="seconds that outlast every trace")
    flags = parser.parse_args()

    traces = flags.folder / "traces"
    traces.mkdir(parents=True, exist_ok=True)
    for path in flags.traces:
        trace = sped_up(json.loads(path.read_text()), flags.speed)
        (traces / path.name).write_text(json.dumps(trace))
    users = len(flags.traces)
    characters = flags.folder / "characters"
    our_tokenizer = Tokenizer.from_file(str(flags.model / "tokenizer.json"))
    tokenizers = [our_tokenizer, character_tokenizer(characters)]

    # The harness plays traces again until its time is up. Only their first plays are compared.
    aiperf = [flags.aiperf, "profile", "-m", "m", "--tokenizer", characters, "--url", "{url}"]
    aiperf += ["--endpoint-type", "chat", "--streaming", "--ui", "none", "--no-gpu-telemetry"]
    aiperf += ["--no-server-metrics", "--use-server-token-count", "--workers-max", "1"]
    aiperf += ["--scenario", "inferencex-agentx-mvp", "--unsafe-override", "--random-seed", "0"]
    aiperf += ["--trajectory-start-min-ratio", "0", "--trajectory-start-max-ratio", "0"]
    aiperf += ["--custom-dataset-type", "weka_trace", "--input-file", traces]
    aiperf += ["--concurrency", users, "--benchmark-duration", flags.duration]
    aiperf += ["--trace-idle-gap-cap-seconds", flags.idle_cap]
    aiperf += ["--artifact-dir", flags.folder / "artifacts"]
    theirs, their_texts = recording("agentx", aiperf, flags.folder)

    convbench = [flags.convbench, "-i", traces, "-m", flags.model, "-u", "{url}"]
    convbench += ["--no-test-connection", "--affinity-header", SESSION_HEADER]
    convbench += ["--users", users, "--idle-cap", flags.idle_cap, "--out-dir", flags.folder / "run"]
    ours, our_texts = recording("convbench", convbench, flags.folder)

    for name, pairs in sorted(pair_streams(ours, theirs).items()):
        print(json.dumps(compare(name, pairs, our_texts | their_texts, tokenizers)), flush=True)


if __name__ == "__main__":
    main()
