"""An application that talks to a server through the official OpenAI and Anthropic clients.

It holds streamed chats in which the model is made to call a tool, and prints its hit rate.
"""

import json
import random
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import anthropic
import openai
from openai.lib.streaming.chat import ChatCompletionStreamState

URL, KEY = sys.argv[1:]
WORDS = ["harbour", "river", "stone", "bridge", "lantern", "market", "winter", "garden", "copper"]
SYSTEM = "A planted sentence opens every prompt. " + "Keep each answer short and plain. " * 30
SCHEMA = {
    "type": "object",
    "properties": {"port": {"enum": ["Brest", "Dover"]}},
    "required": ["port"],
    "additionalProperties": False,
}
TURNS = 6
CALLING_TURN = 2


def sampling(rng, is_call):
    """Gives a limit and a temperature. Greedy random weights fill a call with endless spaces."""
    return (2000, 1) if is_call else (rng.randint(20, 50), 0)


def question(rng):
    return " ".join(rng.choices(WORDS, k=rng.randint(30, 120)))


def chat_through_openai(rng):
    client = openai.OpenAI(base_url=f"{URL}/v1", api_key=KEY, max_retries=0)
    function = {"name": "tide", "description": "Tide times", "parameters": SCHEMA, "strict": True}
    messages = [{"role": "system", "content": SYSTEM}, {"role": "user", "content": question(rng)}]
    for turn in range(TURNS):
        is_call = turn == CALLING_TURN
        max_tokens, temperature = sampling(rng, is_call)
        stream = client.chat.completions.create(
            model="smol",
            messages=messages,
            tools=[{"type": "function", "function": function}],
            tool_choice={"type": "function", "function": {"name": "tide"}} if is_call else "auto",
            max_tokens=max_tokens,
            temperature=temperature,
            stream=True,
            stream_options={"include_usage": True},
        )
        state = ChatCompletionStreamState()
        for chunk in stream:
            state.handle_chunk(chunk)
        reply = state.current_completion_snapshot
        yield reply.usage.prompt_tokens, reply.usage.prompt_tokens_details.cached_tokens
        answer = reply.choices[0].message
        if is_call:
            (call,) = answer.tool_calls
            assert "port" in json.loads(call.function.arguments)
            made = {"name": call.function.name, "arguments": call.function.arguments}
            calls = [{"id": call.id, "type": "function", "function": made}]
            messages.append({"role": "assistant", "content": None, "tool_calls": calls})
            messages.append({"role": "tool", "tool_call_id": call.id, "content": question(rng)})
        else:
            messages.append({"role": "assistant", "content": answer.content})
            messages.append({"role": "user", "content": question(rng)})
        time.sleep(rng.random() / 2)


def chat_through_anthropic(rng):
    client = anthropic.Anthropic(base_url=URL, auth_token=KEY, max_retries=0)
    tool = {"name": "tide", "description": "Tide times", "input_schema": SCHEMA, "strict": True}
    messages = [{"role": "user", "content": question(rng)}]
    for turn in range(TURNS):
        is_call = turn == CALLING_TURN
        max_tokens, temperature = sampling(rng, is_call)
        with client.messages.stream(
            model="smol",
            system=SYSTEM,
            messages=messages,
            tools=[tool],
            tool_choice={"type": "tool", "name": "tide"} if is_call else {"type": "auto"},
            max_tokens=max_tokens,
            extra_body={"temperature": temperature},
        ) as stream:
            reply = stream.get_final_message()
        cached = reply.usage.cache_read_input_tokens or 0
        written = reply.usage.cache_creation_input_tokens or 0
        yield reply.usage.input_tokens + cached + written, cached
        blocks = [block.model_dump(exclude_none=True) for block in reply.content]
        messages.append({"role": "assistant", "content": blocks})
        content = question(rng)
        if is_call:
            (call,) = [block for block in reply.content if block.type == "tool_use"]
            assert "port" in call.input
            content = [{"type": "tool_result", "tool_use_id": call.id, "content": content}]
        messages.append({"role": "user", "content": content})
        time.sleep(rng.random() / 2)


def hold_chat(number):
    time.sleep(number)
    chat = chat_through_anthropic if number % 2 else chat_through_openai
    return list(chat(random.Random(number)))


with ThreadPoolExecutor(8) as pool:
    counts = [count for chat in pool.map(hold_chat, range(8)) for count in chat]
print(sum(cached for _, cached in counts) / sum(tokens for tokens, _ in counts))
