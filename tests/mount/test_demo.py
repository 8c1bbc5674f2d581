"""The README's first command."""

import re

from harness import run
from harness.programs import CHECKOUT
from harness.unmount import mount_points


def test_the_demo_shows_the_cache_and_its_policy_at_work_and_leaves_nothing(build, workdir):
    environment = {"HFCACHE_BUILD": str(build), "TMPDIR": str(workdir)}
    output = run(CHECKOUT / "tools/demo", env=environment, timeout=240).stdout
    blocks = int(re.search(r"all ([\d,]+) data blocks", output)[1].replace(",", ""))
    hits = {label: int(n) for label, n in re.findall(r"(?m)^  ([a-z ]+): +(\d+) hits", output)}
    assert blocks > 1000
    assert hits["warm"] == hits["warm again"] == blocks
    assert max(hits["cold"], hits["cold again"], hits["caching off"]) < blocks / 10
    assert output.count(" DATA ") == 1 and output.count(" BLOOM_CHUNK ") == 2
    assert not any(path.is_relative_to(workdir) for path in mount_points())
    assert not list(workdir.iterdir())
