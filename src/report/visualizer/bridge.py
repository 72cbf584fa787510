"""Passes convbench's figures to the installed wandb or swanlab client.

Each line of standard input is a JSON message. Standard output says how far it has come.
"""

import importlib
import json
import os
import sys


def main() -> None:
    name = sys.argv[1]
    # The clients print as they please, and that must not be taken for a reply.
    replies = os.fdopen(os.dup(1), "w", buffering=1)
    os.dup2(2, 1)
    # The same goes for a prompt to log in, which would swallow a message.
    messages = os.fdopen(os.dup(0), encoding="utf-8")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    # A folder of logs in the working directory has the client's name.
    sys.path[:] = [path for path in sys.path if path]

    client = importlib.import_module(name)
    print("imported", file=replies)
    opening = messages.readline()
    if not opening:
        return
    start = json.loads(opening)
    prefix = name.upper()
    project = os.environ.get(f"{prefix}_PROJECT") or os.environ.get(f"{prefix}_PROJ_NAME")
    run = client.init(project=project or "convbench", name=start["name"], config=start["config"])
    print("started", file=replies)

    for line in messages:
        message = json.loads(line)
        client.log(message["figures"])
        if message["is_final"] and name == "wandb":
            run.summary.update(message["figures"])
    client.finish()
    print("finished", file=replies)


if __name__ == "__main__":
    main()
