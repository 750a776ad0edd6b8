"""Continues a text with a pretrained GPT-2 in tinygrad on the CPU, first as it is and then with eqsat.

pip install '.[tinygrad]' huggingface_hub 'tokenizers>=1'
python examples/tinygrad_gpt2.py "The capital of France is"
"""

import argparse
import json
import sys
import time
from pathlib import Path
from statistics import median

from huggingface_hub import hf_hub_download
from tinygrad import Context, Tensor, TinyJit, UOp, Variable
from tinygrad.nn.state import safe_load
from tokenizers import Tokenizer

import eqsat.tinygrad


class Gpt2:
    """Takes one token at a time, and keeps the keys and values of those before it."""

    def __init__(self, config: dict[str, int], weights: dict[str, Tensor], length: int) -> None:
        self.weights, self.heads = weights, config["n_head"]
        shape = (2, self.heads, length, config["n_embd"] // self.heads)
        self.memories = [Tensor.zeros(shape).contiguous().realize() for _ in range(config["n_layer"])]

    def linear(self, x: Tensor, name: str) -> Tensor:
        return x.linear(self.weights[f"{name}.weight"], self.weights[f"{name}.bias"])

    def norm(self, x: Tensor, name: str) -> Tensor:
        return x.layernorm() * self.weights[f"{name}.weight"] + self.weights[f"{name}.bias"]

    def attend(self, x: Tensor, memory: Tensor, place: UOp) -> Tensor:
        parts = x.reshape(3, self.heads, 1, -1).contiguous()
        memory[:, :, place : place + 1].assign(parts[1:]).realize()
        keys, values = memory[0, :, : place + 1], memory[1, :, : place + 1]
        return parts[0].scaled_dot_product_attention(keys, values).reshape(1, -1)

    def next_token(self, token: Tensor, place: UOp) -> Tensor:
        x = self.weights["wte.weight"][token] + self.weights["wpe.weight"][place : place + 1]
        for number, memory in enumerate(self.memories):
            layer = f"h.{number}"
            mixed = self.attend(self.linear(self.norm(x, f"{layer}.ln_1"), f"{layer}.attn.c_attn"), memory, place)
            x = x + self.linear(mixed, f"{layer}.attn.c_proj")
            hidden = self.linear(self.norm(x, f"{layer}.ln_2"), f"{layer}.mlp.c_fc").gelu()
            x = (x + self.linear(hidden, f"{layer}.mlp.c_proj")).contiguous()
        return (self.norm(x, "ln_f") @ self.weights["wte.weight"].T).argmax(-1).realize()


def continued(model: Gpt2, prompt: list[int], length: int) -> tuple[list[int], list[float]]:
    """The likeliest tokens, and the time that each step took."""
    step, tokens, times = TinyJit(model.next_token), list(prompt), []
    for place in range(length - 1):
        start = time.perf_counter()
        token = step(Tensor([tokens[place]]).realize(), Variable("place", 0, length - 1).bind(place)).item()
        times.append(time.perf_counter() - start)
        if place + 1 == len(tokens):
            tokens.append(int(token))
    return tokens, times


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("prompt", nargs="?", default="The best way to make a program faster is")
    parser.add_argument("--model", default="openai-community/gpt2", help="its name on the Hugging Face hub")
    parser.add_argument("--tokens", type=int, default=16, help="how many to add")
    given = parser.parse_args()

    config = json.loads(Path(hf_hub_download(given.model, "config.json")).read_text("utf-8"))
    tokenizer = Tokenizer.from_file(hf_hub_download(given.model, "tokenizer.json")).compile()
    prompt = tokenizer.encode(given.prompt).ids
    length = len(prompt) + given.tokens
    if not prompt or given.tokens < 1 or length > config["n_positions"]:
        parser.error(f"give a prompt and at least one token to add, with at most {config['n_positions']} in all")
    stored = safe_load(hf_hub_download(given.model, "model.safetensors"))
    weights = {name.removeprefix("transformer."): each.to("CPU").realize() for name, each in stored.items()}

    def run(side: str) -> list[int]:
        tokens, times = continued(Gpt2(config, weights, length), prompt, length)
        print(f"{side}: {median(times) * 1e3:.1f} ms a token, {times[0]:.1f} s for the first")
        print(f"    {tokenizer.decode(tokens)!r}")
        return tokens

    theirs = run("tinygrad")
    report = eqsat.tinygrad.enable()
    ours = run("with eqsat")
    print(report, "The texts are the same." if ours == theirs else "The texts differ.", sep="\n")
    return ours != theirs


if __name__ == "__main__":
    with Context(DEV="CPU"):
        sys.exit(main())
