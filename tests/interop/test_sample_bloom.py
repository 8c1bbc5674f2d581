"""A Get trusts the bloom filter, so that of a sample must be one that HBase could have made."""

import json

import harness
import java


def test_hbase_finds_every_row_of_a_sample_in_its_bloom_filter(origin):
    path = harness.sample(origin / "f", "2M", index_block_size="1K", block_size="4K")
    rows = json.loads(harness.hfcache("inspect", "--json", path).stdout)["cells"]
    present, absent = map(int, harness.run(*java.command("SampleBloom", path)).stdout.split()[-2:])
    assert present == rows
    assert absent < 0.03 * rows
