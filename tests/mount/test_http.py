"""The HTTP port: whom it tells what, and that no client of it can hurt a reader."""

import contextlib
import json
import os
import shutil
import socket
import threading
import time
from pathlib import Path

import harness
import pytest
from harness import NOBODY, Reader, as_user, hfcache
from harness.port import Port

SECRET = "payroll"
PAGES = ("/", "/jmx", "/metrics", "/api/live", "/api/families", "/api/advice")
ODD_NAMES = (
    b"q\"uo'te\\",
    b"<script>x",
    b"new\nline",
    b"new\\x0aline",
    b"\x1b[2Jesc",
    b"bad\xff%n",
)


@pytest.fixture
def port():
    return Port()


@pytest.fixture
def serve(mount, origin, port):
    """Mounts an origin in which a private directory has been read."""

    def start(*options):
        original = harness.sample(origin / SECRET / "f", "1M")
        original.parent.chmod(0o700)
        mounted = mount(origin, "--direct-io", port.option, *options)
        with Reader(mounted / SECRET / "f", original) as reader:
            reader.scan()
        return mounted

    return start


def everything(port, **headers):
    answers = [port.ask(page, headers=headers) for page in PAGES]
    assert {answer.status for answer in answers} == {200}
    return "".join(answer.text for answer in answers)


def test_another_user_gets_the_numbers_without_the_names(root, serve, port, origin):
    serve("--allow-other")
    assert SECRET in port.ask("/api/families").text and SECRET in port.ask("/metrics").text

    seen = as_user(NOBODY, everything, port)
    assert SECRET not in seen and str(origin) not in seen
    [family] = as_user(NOBODY, port.json, "/api/families")["families"]
    assert family["misses"] == port.json("/api/families")["families"][0]["misses"] > 0


@pytest.mark.parametrize("option", [f"--trusted-group={NOBODY.gid}", "--http-public-names"])
def test_the_operator_may_show_names_to_others(root, serve, port, option):
    serve(option)
    assert SECRET in as_user(NOBODY, everything, port)


def test_a_client_that_half_closes_is_not_taken_for_root(root, serve, port):
    def ask_and_shut_down():
        with socket.create_connection(port.address, timeout=30) as client:
            client.sendall(b"GET /api/families HTTP/1.0\r\n\r\n")
            client.shutdown(socket.SHUT_WR)
            return client.makefile().read()

    serve()
    assert SECRET not in as_user(NOBODY, ask_and_shut_down)


def test_a_proxy_or_a_rebound_domain_learns_no_name(serve, port):
    serve()
    assert SECRET in everything(port, Host=f"LocalHost:{port.number}")
    assert SECRET in everything(port, Host="[::1]:8080")
    assert SECRET not in everything(port, Via="1.1 proxy")
    for host in ("rebound.example", "localhost.example:80", "127.0.0.1.example"):
        assert {port.ask(page, headers={"Host": host}).status for page in PAGES} == {403}


def test_the_port_is_on_loopback_and_only_reads(serve, port):
    serve()
    rows = [line.split() for line in Path("/proc/net/tcp").read_text().splitlines()]
    listening = [row[1] for row in rows if row[3] == "0A" and row[1].endswith(f"{port.number:04X}")]
    assert listening == [f"0100007F:{port.number:04X}"]
    assert {port.ask("/jmx", method).status for method in ("POST", "PUT", "DELETE")} == {405}
    assert port.ask("/jmx", "HEAD") == (200, "")
    assert port.ask(f"/../{SECRET}/f").status == 404


def test_a_busy_port_is_refused_and_nothing_is_mounted(mount, origin, port):
    with socket.create_server(port.address):
        refused = mount(origin, port.option, start=False)
        done = refused.try_start()
    assert done.returncode != 0 and "choose another port" in done.stderr
    assert not harness.is_mounted(refused.path)


def test_the_port_outlasts_a_reload(serve, port):
    mounted = serve()
    [before] = port.json("/jmx")["beans"]
    hfcache("reload", mounted)
    [after] = port.json("/jmx")["beans"]
    assert after["workerPid"] != before["workerPid"]
    assert after["uptimeSeconds"] > before["uptimeSeconds"] > 0
    assert after["blockCacheMissCount"] == before["blockCacheMissCount"] > 0


def test_odd_names_stay_text_in_every_output(mount, origin, port):
    mounted = mount(origin, "--direct-io", "--slow-read=1ns", "--log-level=debug", port.option)
    for name in map(os.fsdecode, ODD_NAMES):
        original = harness.sample(origin / name / "f", "256K")
        with Reader(mounted / name / "f", original) as reader:
            reader.scan()

    top = hfcache("top", mounted).stdout
    assert len(top.splitlines()) == 3 + len(ODD_NAMES)
    outputs = [top, everything(port), mounted.log_file.read_text()]
    outputs += [hfcache(command, mounted).stdout for command in ("stats", "advise")]
    for output in outputs:
        assert output.replace("\n", "").isprintable() and "new\nline" not in output

    for report in (
        port.json("/api/families"),
        json.loads(hfcache("top", mounted, "--json").stdout),
    ):
        tables = {family["table"] for family in report["families"]}
        assert {"q\"uo'te\\", "<script>x", "new\\x0aline", "\\x1b[2Jesc", "bad\\xff%n"} == tables

    page = port.ask("/metrics").text
    series = {line.rsplit(" ", 1)[0] for line in page.splitlines()}
    assert sum(one.startswith("hfcache_family_used_bytes") for one in series) == len(ODD_NAMES)
    if not shutil.which("promtool"):
        pytest.skip("needs promtool")
    harness.run("promtool", "check", "metrics", input=page)


def cpu_seconds_of_the_port(worker):
    tasks = Path(f"/proc/{worker}/task").iterdir()
    [stat] = [text for task in tasks if "(http)" in (text := (task / "stat").read_text())]
    return sum(map(int, stat.split()[13:15])) / os.sysconf("SC_CLK_TCK")


def test_stalled_and_flooding_clients_get_a_sliver_of_a_core(serve, port, origin):
    mounted, done, answered = serve(), threading.Event(), []
    worker = mounted.worker_pid

    def flood():
        while not done.is_set():
            answered.append(port.ask("/metrics").status)

    with (
        contextlib.ExitStack() as stack,
        Reader(mounted / SECRET / "f", origin / SECRET / "f") as reader,
    ):
        for request in (b"GET /jm", b"GET /metrics HTTP/1.1\r\nHost: localhost\r\n\r\n" * 3) * 10:
            stack.enter_context(socket.create_connection(port.address)).sendall(request)
        threads = [threading.Thread(target=flood) for _ in range(4)]
        began, used = time.monotonic(), cpu_seconds_of_the_port(worker)
        for thread in threads:
            thread.start()
        try:
            while time.monotonic() < began + 3:
                reader.scan()
                time.sleep(0.05)
        finally:
            done.set()
            for thread in threads:
                thread.join()
        used, elapsed = cpu_seconds_of_the_port(worker) - used, time.monotonic() - began

    assert set(answered) == {200}
    assert used < 0.2 + 0.03 * elapsed
