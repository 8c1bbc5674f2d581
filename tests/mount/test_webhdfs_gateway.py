"""A WebHDFS gateway that gives no block locations, so that only the mtime shows a rewrite."""

import threading
from http.server import ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

from harness import sample, wait_until
from test_webhdfs_exclusion import FILE_ID, ClusterHandler, make_status


class GatewayHandler(ClusterHandler):
    def do_GET(self):
        url = urlsplit(self.path)
        query = dict(parse_qsl(url.query))
        data, mtime = self.server.version
        if query["op"] == "OPEN":
            self.send_body(200, data[int(query["offset"]) :][: int(query["length"])])
        elif query["op"] == "GETFILESTATUS" and url.path.endswith(("/file", f"/{FILE_ID}")):
            status = make_status(True) | {"length": len(data), "modificationTime": mtime}
            self.send_json(200, {"FileStatus": status})
        else:
            super().do_GET()


def test_a_file_that_is_truncated_and_appended_to_is_read_again(mount, workdir, cleanup):
    old = sample(workdir / "file", "256K").read_bytes()
    new = old[:100_000] + b"patched" + old[100_007:]
    server = cleanup.enter_context(ThreadingHTTPServer(("127.0.0.1", 0), GatewayHandler))
    server.gives_locations, server.version = False, (old, 1)
    threading.Thread(target=server.serve_forever, args=[0.05]).start()
    cleanup.callback(server.shutdown)

    mounted = mount(f"webhdfs://127.0.0.1:{server.server_port}/", "--attr-timeout=0.1")
    assert (mounted / "file").read_bytes() == old
    server.version = (new, 2)
    wait_until(lambda: (mounted / "file").stat().st_mtime_ns == 2_000_000)
    wait_until(lambda: (mounted / "file").read_bytes() == new, "the new bytes")
