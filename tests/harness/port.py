"""The HTTP port of a mount, on loopback."""

import http.client
import json
import re
import socket
from typing import Any, NamedTuple

from .programs import TIMEOUT

SAMPLE = re.compile(r"(\w+)(?:\{(.*)\})? (\S+)")
LABEL = re.compile(r'(\w+)="((?:[^"\\]|\\.)*)"')


class Answer(NamedTuple):
    status: int
    text: str


class Port:
    """A port that was free a moment ago. Pass `option` to the mount."""

    def __init__(self) -> None:
        with socket.create_server(("127.0.0.1", 0)) as probe:
            self.address = probe.getsockname()
        self.number = self.address[1]
        self.option = f"--http={self.number}"
        self.url = f"http://127.0.0.1:{self.number}/"

    def ask(self, path: str, method: str = "GET", headers: dict[str, str] | None = None) -> Answer:
        connection = http.client.HTTPConnection(*self.address, timeout=TIMEOUT)
        try:
            connection.request(method, path, headers=headers or {})
            response = connection.getresponse()
            return Answer(response.status, response.read().decode())
        finally:
            connection.close()

    def json(self, path: str) -> Any:
        answer = self.ask(path)
        assert answer.status == 200, answer
        return json.loads(answer.text)


def series_sum(page: str, name: str, **labels: str) -> float:
    """Adds up the samples of a Prometheus page that have these labels. There must be one."""
    values = [
        float(sample[3])
        for sample in map(SAMPLE.fullmatch, page.splitlines())
        if sample
        and sample[1] == name
        and labels.items() <= dict(LABEL.findall(sample[2] or "")).items()
    ]
    assert values, f"no {name} with {labels}"
    return sum(values)
