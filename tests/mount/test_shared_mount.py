"""On a mount that users share, the cache shows nobody what the origin would not."""

import contextlib
import os
import threading

import pytest
from harness import NOBODY, User, as_user, hfcache, run, wait_until
from store_files import StoreFile

SECRET = "payroll"


@pytest.fixture(params=["mode", "acl"])
def secret(request, root, origin):
    """A file in a directory that is closed to NOBODY."""
    file = StoreFile(origin, f"{SECRET}/{SECRET}-file")
    if request.param == "mode":
        file.path.parent.chmod(0o700)
    else:
        run("setfacl", "-m", f"u:{NOBODY.uid}:---", file.path.parent)
    return file


def test_what_another_has_cached_stays_closed(mount, origin, secret):
    mounted = mount(origin, "--allow-other", engine="file")
    secret.read(mounted)
    path, cached = mounted / secret.name, mounted.cached()
    assert cached == len(secret.data)

    for attempt in (
        path.read_bytes,
        path.stat,
        lambda: os.listdir(path.parent),
        lambda: os.setxattr(path.parent, "user.hfcache.BLOCKCACHE", b"false"),
        lambda: os.setxattr(mounted.path, "user.hfcache.BLOCKCACHE", b"false"),
        (mounted.home / "l2-a").read_bytes,
        *(each.read_bytes for each in mounted.state_dir.iterdir()),
    ):
        with pytest.raises(PermissionError):
            as_user(NOBODY, attempt)
    for command in ("evict", "warm", "status", "policy"):
        assert hfcache(command, path, user=NOBODY, check=False).returncode != 0, command
    hfcache("evict", mounted, user=NOBODY, check=False)
    assert mounted.cached() == cached


def test_no_command_tells_its_name(mount, origin, secret):
    mounted = mount(origin, "--allow-other", "--direct-io")
    mounted.set_policy(SECRET, IN_MEMORY="true")
    secret.read(mounted)
    assert SECRET in hfcache("top", mounted, "--json").stdout
    for command in (["top", "--json"], ["stats", "--json"], ["advise"], ["policy", "--all"]):
        done = hfcache(*command, mounted, user=NOBODY, check=False)
        assert SECRET not in done.stdout + done.stderr, command
    for command in ("reload", "umount"):
        assert hfcache(command, mounted, user=NOBODY, check=False).returncode != 0
    assert mounted.stats()["reloadCount"] == 0


def test_an_acl_lets_in_whom_it_names_until_it_is_taken_back(root, mount, origin):
    file = StoreFile(origin, "file")
    file.path.chmod(0o600)
    run("setfacl", "-m", f"u:{NOBODY.uid}:r", file.path)
    path = mount(origin, "--allow-other", "--attr-timeout=0.1") / "file"
    assert as_user(NOBODY, path.read_bytes) == file.path.read_bytes()
    with pytest.raises(PermissionError):
        as_user(User(4242, 4242), path.read_bytes)

    run("setfacl", "-m", f"u:{NOBODY.uid}:-,u:4242:r", file.path)
    wait_until(lambda: not as_user(NOBODY, os.access, path, os.R_OK), "the new ACL", timeout=5)


def test_a_directory_swapped_for_a_symlink_leads_nowhere(mount, origin, workdir, cleanup):
    outside, inside, aside = workdir / "outside", origin / "d", origin / "aside"
    for directory in (outside, inside):
        directory.mkdir()
        (directory / "file").write_text(directory.name)
    aside.symlink_to(outside)
    held = os.open(mount(origin, "--attr-timeout=60") / "d", os.O_RDONLY)
    cleanup.callback(os.close, held)

    def swap():
        for _ in range(3000):
            inside.rename(origin / "between")
            aside.rename(inside)
            inside.rename(aside)
            (origin / "between").rename(inside)

    def read():
        with open(os.open("file", os.O_RDONLY | os.O_NOFOLLOW, dir_fd=held)) as file:
            return file.read()

    seen = {read()}
    swapper = threading.Thread(target=swap)
    swapper.start()
    while swapper.is_alive():
        with contextlib.suppress(OSError):
            seen.add(read())
        with contextlib.suppress(OSError):
            os.close(os.open("new", os.O_WRONLY | os.O_CREAT, dir_fd=held))
            os.unlink("new", dir_fd=held)
    assert seen == {"d"}

    inside.rename(origin / "between")
    aside.rename(inside)
    with pytest.raises(OSError):
        os.mkdir("made", dir_fd=held)
    assert os.listdir(outside) == ["file"]
