"""Policy by xattr and by schema, as an operator sets it and as the cache obeys it."""

import errno
import json
import mmap
import os
import shutil

import pytest
from harness import NOBODY, User, as_user, hfcache, run, wait_until
from store_files import FAMILY, REGION, TABLE, StoreFile


def reason(mounted, name, setting="IN_MEMORY"):
    found = json.loads(hfcache("policy", "--json", mounted / name).stdout)[setting]
    return found["value"], found["source"]


def memory_bytes(mounted):
    stats = mounted.stats()
    return stats["l1CacheMemorySize"] + stats["l2CacheMemorySize"]


def test_setfattr_getfattr_and_policy(mount, origin):
    file = StoreFile(origin, f"{FAMILY}/file", "64K")
    mounted = mount(origin, "--read-only")
    run("setfattr", "-n", "user.hfcache.IN_MEMORY:f", "-v", "TRUE", mounted / TABLE)
    assert 'user.hfcache.IN_MEMORY:f="true"' in run("getfattr", "-d", mounted / TABLE).stdout
    lines = [line.split() for line in hfcache("policy", mounted / file.name).stdout.splitlines()]
    assert ["IN_MEMORY", "true", "xattr", "for", "family", "f", "at", TABLE] in lines
    assert ["BLOCKCACHE", "true", "default"] in lines

    run("setfattr", "-x", "user.hfcache.IN_MEMORY:f", mounted / TABLE)
    assert reason(mounted, FAMILY) == ("false", "default")


@pytest.mark.parametrize(
    ("name", "setting", "value"),
    [("", "IN_MEMORY", "1"), ("", "IN_MEMORY", ""), ("", "PINNED", "true"), ("f", "COMPRESS", "lz4")],
)
def test_what_is_not_a_setting_of_a_directory_is_invalid(mount, origin, name, setting, value):
    (origin / "f").touch()
    with pytest.raises(OSError) as failure:
        mount(origin).set_policy(name, **{setting: value})
    assert failure.value.errno == errno.EINVAL


def test_only_the_owner_or_root_may_set_it(root, mount, origin):
    (origin / "a").mkdir()
    (origin / "a").chmod(0o777)
    os.chown(origin / "a", NOBODY.uid, NOBODY.gid)
    mounted = mount(origin, "--allow-other")
    as_user(NOBODY, lambda: mounted.set_policy("a", IN_MEMORY="true"))
    with pytest.raises(PermissionError):
        as_user(User(7, NOBODY.gid), lambda: mounted.set_policy("a", IN_MEMORY="false"))
    with pytest.raises(PermissionError):
        as_user(User(7, NOBODY.gid), os.removexattr, mounted / "a", "user.hfcache.IN_MEMORY")
    assert reason(mounted, "a") == ("true", "xattr")


def test_it_outlasts_the_mount_follows_renames_and_leaves_the_origin_alone(mount, origin):
    names = ("through", "behind", "deleted-through", "deleted-behind")
    for name in names:
        (origin / name).mkdir()
    before = [(origin / name).stat().st_ctime_ns for name in (".", *names)]
    mounted = mount(origin, "--attr-timeout=0")
    for name in names:
        mounted.set_policy(name, IN_MEMORY="true")
    assert before == [(origin / name).stat().st_ctime_ns for name in (".", *names)]

    for side, top in (("through", mounted), ("behind", origin)):
        (top / side).rename(top / f"moved-{side}")
        (top / side).mkdir()
        (top / f"deleted-{side}").rmdir()
        (top / f"deleted-{side}").mkdir()
    for _ in range(2):
        marked = [name for name in sorted(os.listdir(mounted)) if os.listxattr(mounted / name)]
        assert marked == ["moved-behind", "moved-through"]
        mounted.remount()


def test_an_export_can_be_restored_elsewhere(mount, origin, workdir):
    names = ["a/b", os.fsdecode(b'odd \\ "name"\n\xff'), "."]
    for name in names:
        (origin / name).mkdir(parents=True, exist_ok=True)
    first, second = mount(origin), mount(origin)
    for name in names:
        first.set_policy(name, **{"COMPRESS": "zstd", "IN_MEMORY:a=b": "true"})
    export = hfcache("policy", "--all", first).stdout
    assert export.count("# file: ") == len(names)
    (workdir / "export").write_text(export)
    run("setfattr", f"--restore={workdir}/export", cwd=second)
    assert hfcache("policy", "--all", second).stdout == export


@pytest.mark.parametrize("engine", ["offheap", "file"])
def test_in_memory_takes_effect_at_once_for_blocks_already_cached(mount, origin, engine):
    file = StoreFile(origin, "a/file")
    mounted = mount(origin, "--direct-io", engine=engine)
    file.read(mounted)
    assert memory_bytes(mounted) == 0
    mounted.set_policy("", IN_MEMORY="true")
    assert memory_bytes(mounted) >= sum(block.size for block in file.data)
    mounted.set_policy("a", IN_MEMORY="false")
    assert memory_bytes(mounted) == 0
    assert file.misses(mounted) == 0


@pytest.mark.parametrize("options", [[], ["--direct-io"]], ids=["paged", "direct"])
def test_blockcache_false_keeps_out_data_but_not_index_or_bloom(mount, origin, options):
    file = StoreFile(origin, "a/file", block_size="4K", index_block_size="1K")
    mounted = mount(origin, *options)
    with file.open(mounted) as reader:
        reader.read_blocks(file.data)
        assert mounted.cached() > 0
        mounted.set_policy("a", BLOCKCACHE="false")
        assert mounted.cached() == 0
        with mounted.counting() as grew:
            asked = reader.read_blocks(file.data)
        assert grew["readBytes"] >= 0.9 * asked, "the kernel kept its pages"
        assert mounted.cached() == 0

    with file.open(mounted) as reader, mounted.counting() as grew:
        asked = reader.read_blocks(file.data * 2)
        with mmap.mmap(reader.fd, 0, mmap.MAP_SHARED, mmap.PROT_READ) as mapping:
            assert mapping[:] == reader.expected
    assert grew["readBytes"] >= asked + len(reader.expected)
    file.read(mounted, file.metadata)
    assert file.misses(mounted, file.metadata) == 0
    assert mounted.cached() == 0

    os.removexattr(mounted / "a", "user.hfcache.BLOCKCACHE")
    file.read(mounted)
    assert mounted.cached() > 0


def test_a_real_schema_is_obeyed_and_so_is_its_alteration(mount, origin, corpus):
    descriptor = origin / TABLE / ".tabledesc/.tableinfo.0000000002.1006"
    descriptor.parent.mkdir(parents=True)
    shutil.copy(corpus / "written/orders.tableinfo", descriptor)
    archived = StoreFile(origin, f"archive/{FAMILY}/file")
    log = StoreFile(origin, f"{TABLE}/{REGION}/log/file", seed=2)
    mob = StoreFile(origin, f"mobdir/{TABLE}/{REGION}/photo/file", seed=3)
    mounted = mount(origin, "--direct-io")

    log.read(mounted)
    assert mounted.cached(log.name) == 0
    mounted.set_policy(TABLE, **{"BLOCKCACHE:log": "true"})
    assert reason(mounted, log.name, "BLOCKCACHE") == ("true", "xattr")
    with mob.open(mounted):
        wait_until(lambda: mounted.cached(mob.name) == len(mob.data), "prefetch")

    with archived.open(mounted) as reader:
        reader.read_blocks(archived.data)
        assert reason(mounted, archived.name) == ("true", "schema")
        assert memory_bytes(mounted) > 0
        altered = descriptor.read_bytes().replace(b"IN_MEMORY\x12\x04true", b"IN_MEMORY\x12\x04none")
        descriptor.with_name(".tableinfo.0000000003.1006").write_bytes(altered)
        descriptor.unlink()
        wait_until(lambda: memory_bytes(mounted) == 0, "the alteration")


def test_meta_is_in_memory_by_default(mount, origin):
    file = StoreFile(origin, "data/hbase/meta/1588230740/info/file")
    mounted = mount(origin)
    file.read(mounted)
    assert reason(mounted, file.name) == ("true", "built-in")
    assert memory_bytes(mounted) > 0
