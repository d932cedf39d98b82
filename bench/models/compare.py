"""How many small jobs three agents finish on one real local model, and in what time.

Each job gets one try, in a new git repository, with an empty home.
"""

import argparse
import json
import os
import shutil
import signal
import socket
import statistics
import subprocess
import tempfile
import time
import urllib.request
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from jobs import EARLIER, LATER, Job
from parts import Parts

HALVES = {"earlier": EARLIER, "later": LATER}
AGENTS = {"crossdex": "Codex through crossdex", "mini": "mini-SWE-agent", "codex": "Plain Codex"}
# The sampling is what SmolLM3's makers advise.
SERVER_FLAGS = [
    *["--jinja", "--ctx-size", "32768", "--parallel", "1", "--n-predict", "700", "--temp", "0.6", "--top-p", "0.95"],
    *["--chat-template-kwargs", '{"enable_thinking":false}'],
]
QUIET_CODEX = """check_for_update_on_startup = false
analytics.enabled = false
features = { plugins = false, apps = false, shell_snapshot = false }
"""
PLAIN_CODEX = """model = "local"
model_provider = "local"
web_search = "disabled"
model_providers.local = {{ name = "local", base_url = "{url}", stream_idle_timeout_ms = 900000 }}
"""
MINI_STEPS = 8
# The server's first reading of an agent's prompt is timed apart, with a job that does not count.
WARM_UP = Job("warm-up", "Say hello.", "true")
WARM_UP_SECONDS = 400


@dataclass
class Outcome:
    has_passed: bool
    is_out_of_time: bool
    seconds: float


@dataclass
class Bench:
    parts: Parts
    crossdex: Path
    codex: Path
    url: str
    # The same for each job, so that no agent's prompt changes with it.
    place: Path

    def command(self, agent: str, job: Job) -> list[str | Path]:
        codex = ["exec", "--sandbox", "workspace-write", job.prompt]
        if agent == "crossdex":
            return [self.crossdex, "run", "--base-url", self.url, "--", *codex]
        if agent == "codex":
            return [self.codex, *codex]
        settings = [
            "mini_textbased.yaml",
            "model.model_class=litellm_textbased",
            f"model.model_kwargs.api_base={self.url}",
            "model.model_kwargs.api_key=none",
            f"agent.step_limit={1 if job is WARM_UP else MINI_STEPS}",
        ]
        options = ["--model", "openai/local", "--agent-class", "default", "--task", job.prompt]
        configs = [f"--config={setting}" for setting in settings]
        return [self.parts.script("mini"), *options, "--output", self.place / "steps.json", *configs]

    def answer(self, agent: str) -> str:
        """mini-SWE-agent has no last message, so all that its model wrote and its commands printed counts as one."""
        if agent != "mini":
            return (self.place / "answer").read_text(errors="replace")
        with suppress(OSError, ValueError):
            messages = json.loads((self.place / "steps.json").read_text())["messages"]
            return "\n".join(str(message["content"]) for message in messages[2:])[-20_000:]
        return ""

    def lay_out(self, agent: str, job: Job) -> dict[str, str]:
        """Makes the job's folder, and returns the environment to work in."""
        shutil.rmtree(self.place, ignore_errors=True)
        config = QUIET_CODEX + (PLAIN_CODEX.format(url=self.url) if agent == "codex" else "")
        files = {"home/.codex/config.toml": config, "home/.config/git/ignore": "__pycache__\n"}
        for name, text in (files | {f"work/{name}": text for name, text in job.files.items()}).items():
            (self.place / name).parent.mkdir(parents=True, exist_ok=True)
            (self.place / name).write_text(text)
        environment = {
            "PATH": os.environ["PATH"],
            "HOME": str(self.place / "home"),
            "CROSSDEX_CODEX": str(self.codex),
            "MSWEA_CONFIGURED": "true",
            "MSWEA_COST_TRACKING": "ignore_errors",
            "LITELLM_LOCAL_MODEL_COST_MAP": "True",
        }
        commit = "git init -q && git add -A && git -c user.name=Test -c user.email=test@example.test commit -qm Start"
        subprocess.run(commit, shell=True, cwd=self.place / "work", env=environment, check=True)
        return environment

    def attempt(self, agent: str, job: Job, limit: int) -> Outcome:
        environment = self.lay_out(agent, job)
        work = self.place / "work"
        began = time.monotonic()
        with open(self.place / "answer", "w") as answer, open(self.place / "log", "w") as log:
            process = subprocess.Popen(
                self.command(agent, job),
                cwd=work,
                env=environment,
                stdin=subprocess.DEVNULL,
                stdout=answer,
                stderr=log,
                start_new_session=True,
            )
            with suppress(subprocess.TimeoutExpired):
                process.wait(limit)
            is_out_of_time = process.poll() is None
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()
        seconds = time.monotonic() - began
        # What was done by then counts, even if the agent had not stopped.
        environment["ANSWER"] = self.answer(agent).replace("\0", "")
        check = ["timeout", "20", "bash", "-ec", job.check]
        checked = subprocess.run(check, cwd=work, env=environment, capture_output=True, check=False)
        return Outcome(checked.returncode == 0, is_out_of_time, seconds)


@contextmanager
def serving(server: Path, model: Path) -> Iterator[str]:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    command: list[str | Path] = [server, "--model", model, "--port", str(port), *SERVER_FLAGS]
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    try:
        while process.poll() is None:
            with suppress(OSError), direct.open(f"http://127.0.0.1:{port}/health"):
                break
            time.sleep(0.5)
        else:
            raise SystemExit(f"{server} did not start")
        yield f"http://127.0.0.1:{port}/v1"
    finally:
        process.kill()
        process.wait()


def row(agent: str, half: str, outcomes: list[Outcome]) -> str:
    seconds = [outcome.seconds for outcome in outcomes]
    cells = [
        AGENTS[agent],
        half,
        f"{sum(outcome.has_passed for outcome in outcomes)} of {len(outcomes)}",
        str(sum(outcome.is_out_of_time for outcome in outcomes)),
        f"{statistics.median(seconds):.0f} s",
        f"{sum(seconds):.0f} s",
    ]
    return f"| {' | '.join(cells)} |"


def compare(bench: Bench, arguments: argparse.Namespace) -> list[str]:
    rows = []
    for agent in arguments.agents:
        print(f"{agent} reads its prompt: {bench.attempt(agent, WARM_UP, WARM_UP_SECONDS).seconds:.0f} s", flush=True)
        for half, jobs in HALVES.items():
            if arguments.quick and agent != "crossdex" and half != "later":
                continue
            outcomes = []
            for job in jobs:
                if arguments.only and not any(word in job.name for word in arguments.only):
                    continue
                outcome = bench.attempt(agent, job, arguments.seconds)
                outcomes.append(outcome)
                verdict = ("pass" if outcome.has_passed else "FAIL") + (", out of time" * outcome.is_out_of_time)
                print(f"{agent} {half} {job.name}: {verdict}, {outcome.seconds:.0f} s", flush=True)
                if arguments.keep:
                    kept = arguments.keep / agent / job.name
                    shutil.copytree(bench.place, kept, ignore=shutil.ignore_patterns("home"), dirs_exist_ok=True)
            if outcomes:
                rows.append(row(agent, half, outcomes))
    return rows


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("crossdex", type=Path)
    parser.add_argument("codex", type=Path)
    parser.add_argument("parts", type=Path, help="the folder for the server, the model and mini-SWE-agent")
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM3-3B", help="a SmolLM model on Hugging Face")
    parser.add_argument("--agents", nargs="+", choices=AGENTS, default=list(AGENTS))
    parser.add_argument("--only", nargs="+", metavar="WORD", help="the jobs whose names hold one of these")
    parser.add_argument("--seconds", type=int, default=240, help="for each try")
    parser.add_argument("--quick", action="store_true", help="give the other agents only the later half")
    parser.add_argument("--keep", type=Path, help="a folder for each try's files and output")
    arguments = parser.parse_args()
    arguments.parts.mkdir(parents=True, exist_ok=True)
    parts = Parts(arguments.parts.absolute())
    model = parts.model(arguments.model)
    # Codex treats a home under the system's temporary folder differently.
    with serving(parts.llama("llama-server"), model) as url, tempfile.TemporaryDirectory(dir=Path.home()) as scratch:
        bench = Bench(parts, arguments.crossdex.absolute(), arguments.codex.absolute(), url, Path(scratch, "job"))
        rows = compare(bench, arguments)
    print("\n| Agent | Jobs | Passed | Out of time | Median | Total |\n|---|---|--:|--:|--:|--:|", *rows, sep="\n")


if __name__ == "__main__":
    main()
