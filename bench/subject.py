"""A gateway under measurement. CPU and memory are summed over its process group."""

import asyncio
import json
import os
import shlex
import signal
import socket
import subprocess
import tempfile
import time
from collections.abc import AsyncIterator, Awaitable, Iterator
from contextlib import asynccontextmanager
from dataclasses import dataclass
from pathlib import Path

from load import Request, call

NGINX = "nginx -c {home}/nginx.conf"
NGINX_CONF = """daemon off; worker_processes 1; pid {home}/pid; error_log {home}/log;
events {{ worker_connections 4096; }}
http {{ access_log off; client_max_body_size 64m; client_body_temp_path {home}/body; proxy_temp_path {home}/proxy;
  fastcgi_temp_path {home}/f; uwsgi_temp_path {home}/u; scgi_temp_path {home}/s; client_body_buffer_size 128k;
  upstream model {{ server 127.0.0.1:{upstream}; keepalive 256; }}
  server {{ listen 127.0.0.1:{port} backlog=1024; location / {{ proxy_pass http://model; proxy_http_version 1.1;
    proxy_set_header Connection ""; proxy_buffering off; proxy_request_buffering off; }} }} }}"""


@dataclass
class Subject:
    port: int
    group: int
    start_ms: float

    def family(self) -> Iterator[tuple[int, int]]:
        """The id and the resident bytes of each process."""
        for stat in Path("/proc").glob("[0-9]*/stat"):
            try:
                fields = stat.read_text().rpartition(")")[2].split()
            except OSError:
                continue
            if int(fields[2]) == self.group:
                yield int(stat.parent.name), int(fields[21]) * os.sysconf("SC_PAGE_SIZE")

    def cpu_seconds(self) -> float:
        # Linux's id for the CPU clock of another process.
        return sum(time.clock_gettime((~pid << 3) | 2) for pid, _ in self.family())

    def resident_mb(self) -> float:
        return sum(resident for _, resident in self.family()) / 1e6

    async def cpu_of(self, work: Awaitable[object]) -> float:
        before = self.cpu_seconds()
        await work
        return self.cpu_seconds() - before


def write_router_config(home: Path, port: int, upstream: int) -> None:
    """For claude-code-router, which takes no flags."""
    url = f"http://127.0.0.1:{upstream}/v1/chat/completions"
    provider = {"name": "lab", "api_base_url": url, "api_key": "sk-test", "models": ["test-model"]}
    config = {"PORT": port, "LOG": False, "Providers": [provider], "Router": {"default": "lab,test-model"}}
    (home / ".claude-code-router").mkdir()
    (home / ".claude-code-router/config.json").write_text(json.dumps(config))


@asynccontextmanager
async def started(command: str, upstream: int, small: Request) -> AsyncIterator[Subject]:
    """It has started once it answers `small`."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    with tempfile.TemporaryDirectory() as home:
        os.chmod(home, 0o755)
        Path(home, "nginx.conf").write_text(NGINX_CONF.format(home=home, port=port, upstream=upstream))
        write_router_config(Path(home), port, upstream)
        words = shlex.split(command.format(home=home, port=port, upstream=f"http://127.0.0.1:{upstream}/v1"))
        environment = {"PATH": os.environ["PATH"] + ":/usr/sbin", "HOME": home, "API_KEY": "sk-test"}
        quiet, began = subprocess.DEVNULL, time.perf_counter()
        process = await asyncio.create_subprocess_exec(
            *words, env=environment, stdout=quiet, stderr=quiet, start_new_session=True
        )
        try:
            while True:
                try:
                    await call(port, small)
                    break
                except (OSError, asyncio.IncompleteReadError):
                    if process.returncode is not None or time.perf_counter() - began > 90:
                        raise RuntimeError(f"{words[0]} did not start") from None
                    await asyncio.sleep(0.003)
            yield Subject(port, process.pid, (time.perf_counter() - began) * 1e3)
        finally:
            if process.returncode is None:
                os.killpg(process.pid, signal.SIGKILL)
            await process.wait()
