#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

#include "tests/unit/origin/scratch.h"

#define CALL(operation, ...) origin->ops->operation(origin, __VA_ARGS__)

TestSuite(directory, .init = enter_scratch_origin, .fini = leave_scratch_origin, .timeout = 60);

static struct hfc_attributes found;
static struct hfc_origin_file *file;

Test(directory, tells_urls_from_paths)
{
	cr_assert(hfc_origin_is_url("hdfs://nameservice/hbase"));
	cr_assert_not(hfc_origin_is_url("backup:2"));
	cr_assert_not(hfc_origin_is_url("/data/hdfs://x"));
}

Test(directory, reads_are_short_only_at_the_end)
{
	put_file("a/file", "0123456789", 10);
	cr_assert_eq(CALL(open, NULL, "a/file", O_RDONLY, 0, &file, &found), 0);
	cr_assert_eq(found.stat.st_size, 10);
	char bytes[16] = {0};
	cr_assert_eq(CALL(read, file, bytes, 8, 6), 4);
	cr_assert_str_eq(bytes, "6789");
	cr_assert_eq(CALL(read, file, bytes, 8, 10), 0);
	cr_assert_eq(CALL(close, file), 0);
}

Test(directory, follows_no_symlink_and_never_leaves_the_root)
{
	put_file("a/file", "x", 1);
	cr_assert(!symlink("a", "origin/within") && !symlink("../log", "origin/without"));
	cr_assert_eq(CALL(stat, "within/file", &found), -ESTALE);
	cr_assert_eq(CALL(open, NULL, "without", O_RDONLY, 0, &file, &found), -ESTALE);
	cr_assert_eq(CALL(open, NULL, "../log", O_RDONLY, 0, &file, &found), -EXDEV);
	cr_assert_eq(CALL(stat, "..", &found), -EXDEV);
	cr_assert_eq(CALL(make, NULL, "within/new", S_IFDIR | 0755, 0, NULL), -ESTALE);

	char target[16] = {0};
	cr_assert_eq(CALL(stat, "without", &found), 0);
	cr_assert(S_ISLNK(found.stat.st_mode));
	cr_assert_eq(CALL(readlink, "without", target, sizeof(target)), 6);
	cr_assert_str_eq(target, "../log");
}

Test(directory, opens_only_regular_files_and_never_waits_for_a_fifo)
{
	cr_assert_eq(mkfifo("origin/fifo", 0600), 0);
	cr_assert_eq(CALL(open, NULL, "fifo", O_RDONLY, 0, &file, &found), -ESTALE);
	cr_assert_eq(CALL(open, NULL, "fifo", O_WRONLY, 0, &file, &found), -ESTALE);
	cr_assert_eq(CALL(open, NULL, "", O_RDONLY, 0, &file, &found), -EISDIR);
}

static int check_entry(void *count, const char *name, mode_t type, ino_t ino,
		       const struct hfc_attributes *attributes)
{
	cr_assert_eq(CALL(stat, name, &found), 0);
	cr_assert_eq(type, found.stat.st_mode & S_IFMT);
	cr_assert_eq(ino, found.stat.st_ino);
	++*(int *)count;
	return 0;
}

Test(directory, a_listing_agrees_with_stat)
{
	put_file("a/file", "x", 1);
	put_file("b", "x", 1);
	int count = 0;
	cr_assert_eq(CALL(list, "", check_entry, &count), 0);
	cr_assert_eq(count, 2);
}

Test(directory, a_directory_made_again_is_another_and_one_renamed_is_the_same)
{
	struct hfc_attributes before = {0};
	for (int round = 0; round < 50; round++) {
		make_directories("a");
		cr_assert_eq(CALL(stat, "a", &found), 0);
		if (!found.birth)
			cr_skip_test("this filesystem has neither creation times nor handles");
		cr_assert(found.stat.st_ino != before.stat.st_ino || found.birth != before.birth);
		move("a", "b");
		cr_assert_eq(CALL(stat, "b", &before), 0);
		cr_assert(found.stat.st_ino == before.stat.st_ino && found.birth == before.birth);
		erase("b");
	}
}

Test(directory, changes_reach_the_files)
{
	cr_assert_eq(CALL(open, NULL, "a", O_WRONLY | O_CREAT, 0644, &file, &found), 0);
	cr_assert_eq(CALL(write, NULL, file, "abcdef", 6, 2), 6);
	struct hfc_change change = {.what = HFC_CHANGE_MODE | HFC_CHANGE_SIZE | HFC_CHANGE_TIMES,
				    .mode = 0400,
				    .size = 5,
				    .times = {{7, 0}, {8, 9}}};
	cr_assert_eq(CALL(change, NULL, NULL, file, &change), 0);
	cr_assert_eq(CALL(close, file), 0);
	cr_assert_eq(CALL(link, NULL, "a", "b"), 0);
	cr_assert_eq(CALL(rename, NULL, "a", "b", RENAME_NOREPLACE), -EEXIST);
	cr_assert_eq(CALL(rename, NULL, "a", "c", 0), 0);
	cr_assert_eq(CALL(remove, NULL, "b", false), 0);

	struct stat status;
	cr_assert_eq(stat("origin/c", &status), 0);
	cr_assert(status.st_mode == (S_IFREG | 0400) && status.st_size == 5 &&
		  status.st_nlink == 1);
	cr_assert(status.st_mtim.tv_sec == 8 && status.st_mtim.tv_nsec == 9);
}

Test(directory, root_acts_as_its_caller_and_then_as_itself)
{
	if (geteuid() != 0)
		cr_skip_test("needs root");
	struct hfc_caller caller = {.uid = 1234, .gid = 2345, .umask = 027};
	cr_assert(!mkdir("origin/team", 0770) && !chown("origin/team", 0, 3456));
	cr_assert_eq(CALL(make, &caller, "team/a", S_IFDIR | 0777, 0, NULL), -EACCES);

	caller.groups = &(gid_t){3456};
	caller.group_count = 1;
	cr_assert_eq(CALL(make, &caller, "team/a", S_IFDIR | 0777, 0, NULL), 0);
	cr_assert_eq(CALL(stat, "team/a", &found), 0);
	cr_assert(found.stat.st_uid == 1234 && found.stat.st_gid == 2345);
	cr_assert_eq(found.stat.st_mode, S_IFDIR | 0750);

	struct hfc_change give_away = {.what = HFC_CHANGE_OWNER, .uid = 0, .gid = -1};
	cr_assert_eq(CALL(change, &caller, "team/a", NULL, &give_away), -EPERM);
	cr_assert(geteuid() == 0 && !group_member(3456));
}
