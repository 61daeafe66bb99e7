"""Attributes trace events to named scopes. This is the only code that depends on XLA's HLO text format."""

import gzip
import json
import re
from collections import Counter
from pathlib import Path
from typing import NamedTuple

SCOPES = ("transformer", "leaves", "levels", "head", "optimiser")
FORWARD, BACKWARD = "forward", "backward"
_INSTRUCTION = re.compile(
    r"^\s+(?:ROOT )?%?(?P<name>[\w.-]+) = .*?\s(?P<opcode>[\w-]+)\((?P<rest>.*)", re.MULTILINE
)
_COMPUTATION = re.compile(r"^(?:ENTRY )?%?(?P<name>[\w.-]+) .*\{\n(?P<body>(?:\s+.*\n)*?)\}", re.MULTILINE)
_OP_NAME = re.compile(r'op_name="([^"]*)"')
_CALLEE = re.compile(r"\bcalls=%?([\w.-]+)")
_SCOPE = re.compile(rf"\b({'|'.join(SCOPES)})\b")
_CELL_PART = re.compile(r"\b(products|gates)\b")
_CONTROL_FLOW_OPCODES = ("while", "conditional", "call")  # Their time is that of the operations inside them.


class Category(NamedTuple):
    """What an operation is for.

    Attributes:
        scope: One of `SCOPES`, or "other".
        part: In "levels": the cell's "products" or "gates", or "scheduling" for the gathers and writes that
            move states between rows. Otherwise it is empty.
        direction: `FORWARD` or `BACKWARD`.
    """

    scope: str
    part: str = ""
    direction: str = FORWARD


def annotate_trace(trace_path: Path, hlo_text: str) -> Counter[Category]:
    """Prefixes each operation in a trace with its category, which CPU traces omit.

    Args:
        trace_path: A gzipped Perfetto trace, which is rewritten.
        hlo_text: The compiled program that was traced.

    Returns:
        The total microseconds of each category.
    """
    categories = _categorize_instructions(hlo_text)
    trace = json.loads(gzip.decompress(trace_path.read_bytes()))
    # On an accelerator, an operation has an event for its launch on the host too.
    device_ids = {
        event["pid"]
        for event in trace["traceEvents"]
        if event.get("name") == "process_name" and event["args"]["name"].startswith("/device:")
    }
    microseconds: Counter[Category] = Counter()
    for event in trace["traceEvents"]:
        is_operation = "dur" in event and (not device_ids or event["pid"] in device_ids)
        name = is_operation and event.get("args", {}).get("hlo_op")
        if name and (category := categories.get(name, Category("other"))):
            event["name"] = "/".join(filter(None, [*category, event["name"]]))
            microseconds[category] += event["dur"]
    trace_path.write_bytes(gzip.compress(json.dumps(trace).encode(), compresslevel=1))
    return microseconds


def _categorize_instructions(hlo_text: str) -> dict[str, Category | None]:
    """Control flow has no category. A fusion takes the commonest one among the operations in it."""
    bodies = {match["name"]: match["body"] for match in _COMPUTATION.finditer(hlo_text)}
    categories: dict[str, Category | None] = {}
    for name, opcode, rest in _INSTRUCTION.findall(hlo_text):
        body = "".join(bodies.get(callee, "") for callee in _CALLEE.findall(rest))
        counts = Counter(map(_categorize_op_name, _OP_NAME.findall(rest + body)))
        named = (category for category, _ in counts.most_common() if category.scope in SCOPES)
        categories[name] = None if opcode in _CONTROL_FLOW_OPCODES else next(named, Category("other"))
    return categories


def _categorize_op_name(op_name: str) -> Category:
    scope = match[1] if (match := _SCOPE.search(op_name)) else "other"
    part = match[1] if (match := _CELL_PART.search(op_name)) else "scheduling"
    return Category(scope, part * (scope == "levels"), BACKWARD if "transpose(" in op_name else FORWARD)
