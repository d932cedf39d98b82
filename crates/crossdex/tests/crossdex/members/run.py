"""Sends every member of the makers' request types through the gateway, to a provider on each wire.

usage: run.py CROSSDEX SEED MIXED DEPTH [CLIENT…]

First each member goes alone. Then MIXED requests for each pair have a few members at random. What is beneath
a member that was refused or declared shares its fate, so it is tried only if DEPTH is `all`.
"""

import collections
import http.client
import json
import os
import random
import re
import subprocess
import sys
import tempfile
from pathlib import Path

import judge
from provider import Provider
from routes import every_route, forms_of_member, random_route
from shapes import Choice, fault_in
from values import Values
from wires import CLIENTS, PROVIDERS, as_googles_sdk_spells, whole_request

PATHS = {"chat": "/v1/chat/completions", "responses": "/v1/responses", "anthropic": "/v1/messages"}
# Of the requests on each pair, at least this share must be served. Refusing everything is no way to pass.
LEAST_SERVED = 0.4


class Gateway:
    """`crossdex serve` in a home of its own, with one provider for each wire."""

    def __init__(self, program, home):
        self.provider = Provider()
        tables = [
            f"[providers.on-{wire.name}]\nbase_url = '{self.provider.url(wire.name)}'\nwire = '{wire.name}'\n"
            for wire in PROVIDERS
        ]
        Path(home, "config.toml").write_text("".join(tables))
        self.log = Path(home, "log")
        with self.log.open("w") as log:
            environment = os.environ | {"CROSSDEX_HOME": home}
            self.process = subprocess.Popen([program, "serve", "--port", "0"], env=environment, stdout=log, stderr=log)

    def connect(self):
        with self.log.open() as log:
            text = ""
            while not (found := re.search(r"listening on http://([\d.]+:\d+)\D", text)):
                assert self.process.poll() is None, text
                text += log.read()
        self.connection = http.client.HTTPConnection(found[1], timeout=120)

    def ask(self, client, provider, body, streams):
        model = f"on-{provider.name}/m"
        if client.name == "gemini":
            path = f"/v1beta/models/{model}:" + ("streamGenerateContent?alt=sse" if streams else "generateContent")
        else:
            path = PATHS[client.name]
            body = body | {"model": model, "stream": streams}
        self.provider.bodies = []
        self.connection.request("POST", path, json.dumps(body).encode(), {"content-type": "application/json"})
        response = self.connection.getresponse()
        declared = [name.strip() for name in response.getheader("x-crossdex-changed", "").split(",") if name]
        text = response.read().decode()
        return judge.Exchange(client, provider, body, streams, response.status, declared, text, self.provider.bodies)


class Pair:
    """The requests of one kind of client to one kind of provider."""

    def __init__(self, gateway, client, provider, seed):
        self.gateway = gateway
        self.client = client
        self.provider = provider
        self.random = random.Random(seed)
        self.counts = collections.Counter()
        # One example of each.
        self.faults = {}

    def ask(self, fragments, values):
        self.gateway.provider.likes_to_call = self.random.random() < 0.3
        self.gateway.provider.thinks = self.random.random() < 0.3
        body = whole_request(self.client, fragments)
        exchange = self.gateway.ask(self.client, self.provider, body, streams=self.random.random() < 0.5)
        self.counts["served" if exchange.status == 200 else "refused"] += 1
        fault = fault_in(exchange.body, self.client.request, takes_more=False)
        assert not fault, f"the test made a request that its SDK would not: {fault} in {body}"
        for fault in judge.faults(exchange, values):
            self.faults.setdefault(fault, exchange)
        if self.client.name == "gemini" and not exchange.is_carried_as_it_came and self.random.random() < 0.3:
            twin = self.gateway.ask(self.client, self.provider, as_googles_sdk_spells(body), streams=False)
            if not judge.have_one_fate(exchange, twin):
                self.faults.setdefault(f"snake_case changes the fate of {exchange.declared or exchange.refused}", twin)
        return exchange

    def try_alone(self, route):
        """Whether the member was refused or declared, with all that is beneath it."""
        values = Values(self.random)
        fragment, holder = values.along(route)
        exchange = self.ask([fragment], values)
        step = route[-1]
        path = ".".join(step.key for step in route)
        value = holder[step.key]
        value = value[0] if isinstance(value, list) and isinstance(value[0], dict) else value
        own = [node for node in judge.nodes(fragment) if node.path == path and node.value is value]
        if judge.needs_a_control(exchange, own[0], values) and vary(holder, route):
            control = self.gateway.ask(self.client, self.provider, whole_request(self.client, [fragment]), False)
            if judge.have_one_fate(exchange, control):
                self.faults.setdefault(f"{path} = {json.dumps(value)} was lost in silence", exchange)
        return bool(own[0].names & {*exchange.refused, *exchange.declared})

    def try_together(self, routes):
        """On its own wire nothing is refused, so one request can take many turns or tools."""
        values = Values(self.random)
        self.ask([values.along(route)[0] for route in routes], values)
        self.counts["members"] += len(routes)

    def try_each(self, routes, goes_beneath):
        if self.client.name == self.provider.name and not goes_beneath:
            deep = [route for route in routes if len(route) > 2 and route[0].key == self.client.turns]
            if self.client.name == "anthropic":
                deep += [route for route in routes if len(route) > 1 and route[0].key == "tools"]
            for start in range(0, len(deep), 20):
                self.try_together(deep[start : start + 20])
            tried = set(deep)
            routes = [route for route in routes if route not in tried]
        settled = set()
        for route in routes:
            if route[:-1] in settled and not goes_beneath:
                settled.add(route)
            elif self.try_alone(route):
                settled.add(route)
            self.counts["members"] += 1

    def try_mixed(self):
        values = Values(self.random)
        routes = [random_route(self.client.request, self.random) for _ in range(self.random.choice([1, 2, 2, 3]))]
        routes = {subject_of(route, place): route for place, route in enumerate(routes)}
        self.ask([values.along(route)[0] for route in routes.values()], values)


def vary(holder, route):
    """Takes the route's member out or, if it is required, gives it another value. False if it can have no other."""
    step = route[-1]
    if not step.record.members[step.key].is_required or len(route) == 1:
        del holder[step.key]
        return True
    others = [form for form in forms_of_member(step.record, step.key) if isinstance(form, Choice) and form != step.form]
    if others and isinstance(step.form, Choice):
        holder[step.key] = others[0].values[0]
        return True
    return False


def subject_of(route, place):
    """Two members with one subject would contradict each other."""
    key = route[1].key if route[0].key == "generationConfig" and len(route) > 1 else route[0].key
    if key in ("messages", "contents"):
        return place
    return re.sub(r"(?i).*(tool|function).*|^(max)_.*|^(response).*", lambda found: found.lastindex * "*", key)


def main(program, seed, mixed, depth, *clients):
    is_right = True
    with tempfile.TemporaryDirectory() as home:
        gateway = Gateway(program, home)
        try:
            gateway.connect()
            for name in clients or CLIENTS:
                client = CLIENTS[name]
                routes = list(every_route(client.request))
                for provider in PROVIDERS:
                    pair = Pair(gateway, client, provider, f"{seed} {name} {provider.name}")
                    pair.try_each(routes, depth == "all")
                    for _ in range(int(mixed)):
                        pair.try_mixed()
                    is_right &= report(f"{name} to {provider.name}", pair)
        finally:
            gateway.process.kill()
            gateway.process.wait()
    return is_right


def report(title, pair):
    counts = pair.counts
    print(f"{title}: {counts['members']} members, {counts['served']} requests served, {counts['refused']} refused")
    for fault, exchange in pair.faults.items():
        print(f"  FAULT {fault}")
        print(f"    asked {json.dumps(exchange.body)}\n    sent {json.dumps(exchange.sent)}")
        print(f"    got {exchange.status} {exchange.declared} {exchange.text!r:.300}")
    serves_enough = counts["served"] >= LEAST_SERVED * (counts["served"] + counts["refused"])
    if not serves_enough:
        print("  FAULT too few were served")
    return serves_enough and not pair.faults


if __name__ == "__main__":
    sys.exit(0 if main(*sys.argv[1:]) else 1)
