"""Print the prompts that transformers renders for each request of a conversations file.

Usage: render_with_transformers.py MODEL_FOLDER CONVERSATIONS_FILE VARIABLES_JSON
"""

import json
import sys
from pathlib import Path
from typing import Any

from transformers import PreTrainedTokenizerFast


def as_servers_prepare(message: dict[str, Any]) -> dict[str, Any]:
    for call in message.get("tool_calls", []):
        call["function"]["arguments"] = json.loads(call["function"]["arguments"])
    return {**message, "content": message["content"] or ""}


def main() -> None:
    folder, conversations, variables = sys.argv[1:]
    tokenizer = PreTrainedTokenizerFast.from_pretrained(folder)
    prompts = []
    for conversation in json.loads(Path(conversations).read_text(encoding="utf-8")):
        messages = [as_servers_prepare(message) for message in conversation["messages"]]
        prompts += [
            tokenizer.apply_chat_template(
                messages[:index],
                tools=conversation.get("tools"),
                tokenize=False,
                add_generation_prompt=True,
                **json.loads(variables),
            )
            for index, message in enumerate(messages)
            if message["role"] == "assistant"
        ]
    print(json.dumps(prompts, indent=2, ensure_ascii=False))


if __name__ == "__main__":
    main()
