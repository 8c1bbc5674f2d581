"""hfcache inspect and hfcache sample, neither of which needs a mount."""

import collections
import json
import os
import random
import re

import pytest
from harness import KIB, MIB, blocks, corpus_files, data_blocks, hfcache, sample

TYPES = {
    "DATABLK*": "DATA",
    "DATABLKE": "ENCODED_DATA",
    "IDXLEAF2": "LEAF_INDEX",
    "IDXINTE2": "INTERMEDIATE_INDEX",
    "IDXROOT2": "ROOT_INDEX",
    "IDXBLK)+": "INDEX_V1",
    "BLMFBLK2": "BLOOM_CHUNK",
    "BLMFMET2": "GENERAL_BLOOM_META",
    "DFBLMET2": "DELETE_FAMILY_BLOOM_META",
    "METABLKc": "META",
    "FILEINF2": "FILE_INFO",
}
REGION = "0123456789abcdef" * 2


def inspect(*arguments, **options):
    return json.loads(hfcache("inspect", "--json", *arguments, **options).stdout)


def corpus_tables(corpus):
    """Each file, with its row of the table in its folder's README."""
    for readme in corpus.glob("*/README.md"):
        lines = [line for line in readme.read_text().splitlines() if line.startswith("| ")]
        headings, *rows = ([cell.strip() for cell in line.split("|")[1:-1]] for line in lines)
        for row in rows:
            yield readme.parent / row[0].strip("`"), dict(zip(headings, row, strict=True))


def flip(path, offset):
    with path.open("r+b") as file:
        os.pwrite(file.fileno(), bytes([os.pread(file.fileno(), 1, offset)[0] ^ 1]), offset)


def assert_refused(done, status, *words):
    assert done.returncode == status
    assert done.stderr.count("\n") == 1
    assert all(word in done.stderr for word in words), done.stderr


def test_it_agrees_with_the_tables_of_the_corpus(corpus):
    tables = dict(corpus_tables(corpus))
    assert sorted(tables) == corpus_files()
    thorough, quick = inspect("--blocks", "--verify", *tables), inspect(*tables)
    for row, report, from_index in zip(tables.values(), thorough, quick, strict=True):
        listed = re.findall(r"`(.{8})` (\d+)", row["blocks by magic"])
        expected = {TYPES[magic]: int(count) for magic, count in listed}
        assert collections.Counter(block["type"] for block in report["blocks"]) == expected
        assert {name: sizes["count"] for name, sizes in report["types"].items()} == expected
        assert (report["codec"], report["indexLevels"]) == (row["codec"], int(row["index levels"]))
        assert report["version"] == row.get("version", "3.3")
        assert report["checksum"] == row.get("checksum", report["checksum"]).replace("-", "none")
        assert report["encrypted"] == (row["notes"] == "AES")
        assert report["verifiedBlocks"] == len(report["blocks"]) * (report["checksum"] != "none")
        assert from_index.items() <= report.items()


def test_percentiles_are_those_of_the_blocks(origin):
    path = sample(origin / "f", "8M", block_size="100-70K", index_block_size="1K")
    sizes = sorted(block.size for block in data_blocks(path))
    report = inspect(path)
    assert report["types"]["DATA"] == {
        "count": len(sizes),
        "bytes": sum(sizes),
        "min": sizes[0],
        **{f"p{rank}": sizes[-(-len(sizes) * rank // 100) - 1] for rank in (50, 90, 99)},
        "max": sizes[-1],
    }
    assert report["unpackedData"] == inspect("--blocks", path)["unpackedData"]


def test_verify_names_the_damaged_block(origin):
    path = sample(origin / "f", "1M")
    victim = data_blocks(path)[3]
    flip(path, victim.offset + 1000)
    assert inspect(path)["problems"] == []
    done = hfcache("inspect", "--verify", path, check=False)
    assert_refused(done, 1, f"at {victim.offset}", "checksum")


def test_verify_notices_damage_anywhere_before_the_trailer(origin):
    path = sample(origin / "f", "8K", block_size="100-300", index_block_size="100", codec="lz4")
    trailer = inspect(path)["trailer"]["offset"]
    for offset in random.Random(1).sample(range(trailer), 60):
        flip(path, offset)
        assert inspect("--verify", path, check=False)["problems"], offset
        flip(path, offset)


def test_what_is_no_hfile_is_refused_in_one_line(origin):
    (origin / "cut").write_bytes(sample(origin / "whole", "100K").read_bytes()[:-1])
    (origin / "empty").touch()
    os.mkfifo(origin / "pipe")
    for name in ("cut", "empty", "pipe"):
        assert_refused(hfcache("inspect", origin / name, check=False), 1, name, "not an HFile")
    assert_refused(hfcache("inspect", origin / "absent", check=False), 1, "No such file")
    assert_refused(hfcache("inspect", "--jsno", origin, check=False), 2, "--jsno")
    assert len(inspect(origin / "cut", origin / "whole", check=False)) == 1


def test_a_directory_is_summed_by_family(origin):
    places = {
        f"data/shop/orders/{REGION}/f/a": "f",
        f"data/shop/orders/{REGION[::-1]}/f/b": "f",
        f"archive/data/shop/orders/{REGION}/f/c": "f",
        f"data/shop/orders/{REGION}/log/d": "log",
    }
    expected = collections.Counter()
    for place, family in places.items():
        expected["shop:orders", family] += len(data_blocks(sample(origin / place, "1M")))
    (origin / "hbase.id").write_text("not an HFile")
    (origin / "loop").symlink_to(origin)

    report = inspect(".", cwd=origin)
    assert (report["files"], report["otherFiles"]) == (4, 1)
    assert expected == {
        (family["table"], family["family"]): family["types"]["DATA"]["count"]
        for family in report["families"]
    }


@pytest.mark.parametrize("codec", ["none", "zstd"])
def test_blocks_just_over_a_bucket_size_waste_half_and_better_sizes_do_not(origin, codec):
    sample(origin / "f", "4M", block_size="17K", codec=codec)
    report = inspect(origin)
    # HBase caches them unpacked. A bucket has 62 slots of 33 KiB, or 118 of 17.25 KiB.
    block, bucket = 17 * KIB + 33, 4 * 513 * KIB
    usual, better = report["defaultBuckets"], report["betterBuckets"]
    assert usual["wastePercent"] == pytest.approx(100 - 100 * 62 * block / bucket, abs=0.01)
    assert better["wastePercent"] == pytest.approx(100 - 100 * 118 * block / bucket, abs=0.01)
    assert "hbase.bucketcache.bucket.sizes=17664,525312\n" in hfcache("inspect", origin).stdout


@pytest.mark.parametrize("block_size", ["100-2K", "17K-20K", "1K-500K", "1M"])
def test_better_bucket_sizes_are_ones_that_hbase_takes(origin, block_size):
    sample(origin / "f", "8M", block_size=block_size)
    report = inspect(origin)
    usual, better = report["defaultBuckets"], report["betterBuckets"]
    assert better["sizes"] == sorted(set(better["sizes"]))
    assert len(better["sizes"]) <= 14 and all(size % 256 == 0 for size in better["sizes"])
    assert better["blocksTooLarge"] == 0
    assert usual["blocksTooLarge"] or better["wastePercent"] < usual["wastePercent"]


def test_names_stay_text(origin):
    name = os.fsdecode(b'"<b>\n\x1b[2J\xff')
    sample(origin / name / name, "1K")
    for path in (origin, origin / name / name):
        for output in (hfcache("inspect", path).stdout, str(inspect(path)).replace("\\\\", "\\")):
            assert r'"<b>\x0a\x1b[2J\xff' in output


def test_a_sample_depends_only_on_its_options(origin):
    first, again, other = (
        sample(origin / "f", "200K", seed=seed, block_size="1K-9K").read_bytes()
        for seed in (1, " 1 ", 2)
    )
    assert first == again != other


def test_a_sample_can_have_the_smallest_and_largest_blocks(origin):
    for size in (100, 64 * MIB):
        report = inspect("--verify", sample(origin / "f", 1, block_size=size, rows="RANDOM"))
        assert report["unpackedData"]["max"] == size + 33
        assert report["verifiedBlocks"] == len(blocks(origin / "f"))


def test_a_sparse_sample_takes_little_disk(origin):
    path = sample(origin / "f", "1T", sparse=True)
    assert inspect("--verify", path)["bytes"] >= 1 << 40
    assert path.stat().st_blocks * 512 < 256 * MIB


@pytest.mark.parametrize(
    "option",
    [
        "--size=lots",
        "--block-size=99",
        "--block-size=65M",
        "--block-size=9K-1K",
        "--block-size=",
        "--index-block-size=0",
        "--rows=xml",
        "--codec=lzo",
        "--seed=-1",
        "--colour",
    ],
)
def test_a_wrong_option_makes_no_sample(origin, option):
    assert_refused(hfcache("sample", origin / "f", option, check=False), 2, option.split("=")[0])
    assert not (origin / "f").exists()


def test_a_full_disk_is_reported():
    assert_refused(hfcache("sample", "/dev/full", check=False), 1, "No space left")
