"""Measures crossdex on each wire beside its peers and nginx, in one run, on loopback. Needs Linux.

docs/performance.md explains the columns. A run in which a gateway loses a token fails.
"""

import argparse
import asyncio
import shlex
import statistics
import time
from collections.abc import Callable
from contextlib import AsyncExitStack
from dataclasses import replace

import clients
import wires
from load import Request, arrivals, call, codex_request, delays
from subject import NGINX, Subject, started

Row = dict[str, float]
STREAMS = 200
FROM_CODEX = "chat, from Codex"
SMALL = codex_request(2000, 1)
OTHER_WIRES = ["anthropic", "gemini", "responses", "pass-through"]
TIMES_NGINX = {"long_cpu_ms": 2, "held_mb": 1, "idle_mb": 1.5, "start_ms": 5}


async def in_turn(port: int, request: Request, count: int) -> list[float]:
    return [await call(port, request) for _ in range(count)]


async def together(port: int, request: Request, on_first: Callable[[], None] = lambda: None) -> None:
    async def staggered(n: int) -> None:
        await asyncio.sleep(n * 0.0052)
        await call(port, request, on_first)

    await asyncio.gather(*map(staggered, range(STREAMS)))


async def cpu_per_request(subject: Subject, request: Request, count: int, seconds: float = 0) -> float:
    """Sends batches of `count` for `seconds`: a shared machine's speed varies too much from one second to the next."""
    await in_turn(subject.port, request, 3)
    batches: list[float] = []
    until = time.monotonic() + seconds
    while not batches or time.monotonic() < until:
        batches.append(await subject.cpu_of(in_turn(subject.port, request, count)))
    return statistics.mean(batches) / count


async def measure(command: str, upstream: int, rounds: int, is_from_codex: bool) -> Row:
    def request(size: int, tokens: int, gap_ms: int = 0) -> Request:
        return replace(codex_request(size, tokens, gap_ms), is_from_codex=is_from_codex)

    long = request(1_000_000, 20)
    async with started(command, upstream, SMALL) as subject:
        row = {"start_ms": subject.start_ms, "idle_mb": subject.resident_mb()}
        row["long_cpu_ms"] = await cpu_per_request(subject, long, rounds, seconds=rounds / 10) * 1e3
        direct = statistics.median(await in_turn(upstream, long, rounds))
        row["long_ttft_ms"] = (statistics.median(await in_turn(subject.port, long, rounds)) - direct) * 1e3
        row["burst_cpu_us"] = await cpu_per_request(subject, request(2000, 2000), rounds // 5) / 2000 * 1e6
        paced = await subject.cpu_of(together(subject.port, request(2000, 100, 40)))
        row["paced_cpu_us"] = paced / (STREAMS * 100) * 1e6
        opened: list[float] = []

        def on_first() -> None:
            opened.append(subject.resident_mb() if len(opened) == STREAMS - 1 else 0)

        await together(subject.port, request(250_000, 3, 4000), on_first)
        return row | {"held_mb": opened[-1]}


async def token_delay(port: int, streams: int, is_from_codex: bool) -> Row:
    async def staggered(n: int) -> list[tuple[int, bytes]]:
        await asyncio.sleep(n * 0.0052)
        return await arrivals(port, replace(request, body=request.body.replace(b":40:", b":40:STAMP", 1)))

    request = replace(codex_request(2000, 100, 40), is_from_codex=is_from_codex)
    every = [delay for stream in await asyncio.gather(*map(staggered, range(streams))) for delay in delays(stream)]
    return {
        f"median of {streams}": statistics.median(every),
        f"p99 of {streams}": statistics.quantiles(every, n=100)[98],
    }


async def token_delays(command: str, upstream: int, is_from_codex: bool) -> Row:
    async with started(command, upstream, SMALL) as subject:
        before = subject.cpu_seconds()
        row = await token_delay(subject.port, 10, is_from_codex)
        row |= await token_delay(subject.port, STREAMS, is_from_codex)
        return row | {"cpu_us": (subject.cpu_seconds() - before) / ((10 + STREAMS) * 100) * 1e6}


async def client_wires(serve: str, router: str | None, upstream: int, rounds: int) -> dict[str, Row]:
    """On a Chat provider. The wires take turns, so that all meet the machine in the same state."""
    long, burst = codex_request(1_000_000, 20), codex_request(2000, 2000)
    async with AsyncExitStack() as stack:
        ours = await stack.enter_async_context(started(serve, upstream, SMALL))
        cases = {"responses": (ours, long, burst)}
        cases |= {wire: (ours, clients.on_wire(wire, long), clients.on_wire(wire, burst)) for wire in clients.WIRES}
        if router:
            small = clients.on_wire("messages", SMALL)
            peer = await stack.enter_async_context(started(shlex.quote(router) + " start", upstream, small))
            cases["claude-code-router"] = (peer, *cases["messages"][1:])
        rows: dict[str, list[Row]] = {name: [] for name in cases}
        for _ in range(rounds // 4):
            for name, (subject, long, burst) in cases.items():
                long_ms = await cpu_per_request(subject, long, 20 if subject is ours else 2) * 1e3
                rows[name].append(
                    {"long_cpu_ms": long_ms, "burst_cpu_us": await cpu_per_request(subject, burst, 4) * 500}
                )
        return {name: median_row(passed) for name, passed in rows.items()}


async def own_wires(serve: str, upstream: int, rounds: int) -> dict[str, Row]:
    """A long request to a provider of its own wire. The wires and nginx take turns."""
    long = codex_request(1_000_000, 20)
    cases = {
        "chat": (serve, clients.on_wire("chat", long)),
        "messages": (f"{serve}/native --wire anthropic", clients.on_wire("messages", long)),
        "gemini": (f"{serve}/native --wire gemini", clients.on_wire("gemini", long)),
        "responses": (f"{serve}/native --wire responses", long),
        "nginx": (NGINX, long),
    }
    async with AsyncExitStack() as stack:
        subjects = [await stack.enter_async_context(started(command, upstream, SMALL)) for command, _ in cases.values()]
        rows: dict[str, list[Row]] = {name: [] for name in cases}
        for _ in range(rounds // 4):
            for subject, (name, (_, request)) in zip(subjects, cases.items(), strict=True):
                rows[name].append({"long_cpu_ms": await cpu_per_request(subject, request, 50) * 1e3})
        return {name: median_row(passed) for name, passed in rows.items()}


async def growth(command: str, upstream: int, rounds: int) -> Row:
    """How many times the CPU a request of ten times the size takes."""
    shapes: dict[str, Callable[[int], Request]] = {
        "history": lambda times: codex_request(1_000_000 * times, 20),
        "items": lambda times: codex_request(200_000 * times, 20, step=910),
        "tools": lambda times: codex_request(2000, 20, tools=100 * times),
    }
    row = {}
    async with started(command, upstream, SMALL) as subject:
        for name, shape in shapes.items():
            small, large = [await cpu_per_request(subject, shape(times), rounds // 2) for times in (1, 10)]
            row[f"ten times the {name}"] = large / small
    return row


def verdict(name: str, ratio: float, most: float) -> None:
    print(f"{name:46}{ratio:7.2f}x  at most {most:<5} {'met' if ratio <= most else 'MISSED'}")


def table(title: str, rows: dict[str, Row]) -> None:
    print(f"\n{title:20}" + "".join(f"{column:>14}" for column in next(iter(rows.values()))))
    for name, row in rows.items():
        print(f"{name:20}" + "".join(f"{value:14.2f}" for value in row.values()))
    print()


def report(rows: dict[str, Row], growths: dict[str, Row]) -> None:
    ours = rows["chat"]
    table("provider's wire", rows)
    for column, most in TIMES_NGINX.items():
        verdict(f"{column} to nginx", ours[column] / rows["nginx"][column], most)
        verdict(f"{column} from Codex to nginx", rows[FROM_CODEX][column] / rows["nginx"][column], most)
    for column in ("long_ttft_ms", "burst_cpu_us") if "codex-relay" in rows else ():
        verdict(f"{column} to codex-relay", ours[column] / rows["codex-relay"][column], 0.25)
    for wire in OTHER_WIRES:
        for column in ("long_cpu_ms", "burst_cpu_us", "paced_cpu_us"):
            verdict(f"{column} of {wire} to chat", rows[wire][column] / ours[column], 1.5)
    for wire, row in growths.items():
        for name, ratio in row.items():
            verdict(f"{name} on {wire}", ratio, 12)


def median_row(rows: list[Row]) -> Row:
    return {column: statistics.median(row[column] for row in rows) for column in rows[0]}


async def report_delays(commands: dict[str, str], upstream: int, passes: int) -> None:
    """The gateways take turns, so that all meet the machine in the same state."""
    names = (FROM_CODEX, "chat", "nginx", "codex-relay")
    rows: dict[str, list[Row]] = {name: [] for name in names if name in commands}
    for _ in range(passes):
        for name, passed in rows.items():
            passed.append(await token_delays(commands[name], upstream, name != "chat"))
    delayed = {name: median_row(passed) for name, passed in rows.items()}
    table("a token's delay, ms", delayed)
    for column, theirs in delayed.get("codex-relay", {}).items():
        verdict(f"{column} from Codex to codex-relay", delayed[FROM_CODEX][column] / theirs, 1)
        verdict(f"{column} to codex-relay", delayed["chat"][column] / theirs, 1)


async def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("crossdex", help="a release build")
    parser.add_argument("--codex-relay", metavar="PROGRAM")
    parser.add_argument("--claude-code-router", metavar="PROGRAM")
    parser.add_argument("--quick", action="store_true", help="one short pass, in place of the median of three")
    arguments = parser.parse_args()
    serve = shlex.quote(arguments.crossdex) + " serve --port {port} --base-url {upstream}"
    choices = {wire: f"--wire {wire}" for wire in OTHER_WIRES} | {
        "pass-through": "--provider openai --api-key-env API_KEY"
    }
    ours = {"chat": serve} | {wire: f"{serve}/native {choice}" for wire, choice in choices.items()}
    commands = {"chat": serve, FROM_CODEX: serve, "nginx": NGINX} | ours
    if arguments.codex_relay:
        relay = shlex.quote(arguments.codex_relay)
        commands["codex-relay"] = relay + " --bind 127.0.0.1 --port {port} --upstream {upstream}"
    upstream, (passes, rounds) = wires.start(), (1, 20) if arguments.quick else (3, 50)
    rows: dict[str, list[Row]] = {name: [] for name in commands}
    growths: dict[str, list[Row]] = {name: [] for name in ours}
    for _ in range(passes):
        # The pair that most targets compare takes turns, so that both meet the machine in the same state.
        for name in ["chat", FROM_CODEX, "nginx", *commands]:
            rows[name].append(await measure(commands[name], upstream, rounds, name == FROM_CODEX))
        for name, command in ours.items():
            growths[name].append(await growth(command, upstream, rounds))
    report(*({name: median_row(passed) for name, passed in kept.items()} for kept in (rows, growths)))
    by_client = await client_wires(serve, arguments.claude_code_router, upstream, rounds)
    table("client's wire", by_client)
    for wire in clients.WIRES:
        verdict(
            f"long_cpu_ms of {wire} to responses",
            by_client[wire]["long_cpu_ms"] / by_client["responses"]["long_cpu_ms"],
            1.25,
        )
    carried = await own_wires(serve, upstream, rounds)
    table("on its own wire", carried)
    floor = carried.pop("nginx")["long_cpu_ms"]
    for wire, row in carried.items():
        verdict(f"long_cpu_ms of {wire} on its own wire to nginx", row["long_cpu_ms"] / floor, 1.75)
    await report_delays(commands, upstream, passes * 3)


if __name__ == "__main__":
    asyncio.run(main())
