#include "core/origin/hdfs/replies.h"

#include <criterion/criterion.h>
#include <errno.h>
#include <sys/stat.h>

/* Takes ' for ", to spare the backslashes. */
static json_t *load(const char *text)
{
	g_autofree char *copy = g_strdelimit(g_strdup(text), "'", '"');
	json_t *json = json_loads(copy, 0, NULL);
	cr_assert(json, "%s", text);
	return json;
}

#define STATUS                                                                                     \
	"{'pathSuffix':'a', 'type':'FILE', 'length':9007199254740993, 'owner':'u', 'group':'g',"   \
	"'permission':'1644', 'modificationTime':5, 'accessTime':0, 'fileId':16390, "              \
	"'encBit':true}"

Test(status, keeps_every_digit)
{
	json_auto_t *json = load(STATUS);
	struct hfc_hdfs_status status;
	cr_assert_eq(hfc_hdfs_parse_status(json, &status), 0);
	cr_expect_eq(status.length, 9007199254740993);
	cr_expect_eq(status.mode, S_IFREG | 01644);
	cr_expect_eq(status.id, 16390);
	cr_expect(status.encrypted && !status.erasure_coded);
}

Test(status, refuses_what_would_mislead_the_kernel)
{
	static const char *const changes[] = {
		"{'length':-1}",	"{'length':1.5}",	"{'fileId':0}",	 "{'fileId':null}",
		"{'permission':'rwx'}", "{'pathSuffix':'a/b'}", "{'owner':null}"};
	for (size_t i = 0; i < G_N_ELEMENTS(changes); i++) {
		json_auto_t *json = load(STATUS);
		json_object_update_new(json, load(changes[i]));
		cr_expect_eq(hfc_hdfs_parse_status(json, &(struct hfc_hdfs_status){0}), -EBADMSG,
			     "%s", changes[i]);
	}
}

static int refusal(const char *exception, const char *message, struct hfc_error *error)
{
	json_auto_t *json = json_pack("{s:{s:s, s:s?}}", "RemoteException", "exception", exception,
				      "message", message);
	return hfc_hdfs_parse_refusal(403, json, error);
}

Test(refusal, is_judged_by_its_name_rather_than_its_status)
{
	struct hfc_error error;
	cr_expect_eq(refusal("AccessControlException", "Permission denied", &error), -EACCES);
	cr_expect_eq(refusal("AccessControlException", "/a (is not a directory)", &error),
		     -ENOTDIR);
	cr_expect_eq(refusal("SafeModeException", NULL, &error), -EAGAIN);
	cr_expect_eq(refusal("SecurityException", "InvalidToken: StandbyException", &error),
		     -EREMOTE);
	cr_expect_eq(refusal("FileNotFoundException", "/StandbyException", &error), -ENOENT);
	cr_expect_eq(refusal("NeverHeardOfException", "one\n\tat two", &error), -EIO);
	cr_expect_str_eq(error.text, "NeverHeardOfException: one");
}

Test(refusal, takes_no_bare_404_for_a_missing_file)
{
	cr_expect_eq(hfc_hdfs_parse_refusal(404, NULL, &(struct hfc_error){""}), -EAGAIN);
}

Test(refusal, never_quotes_a_token)
{
	struct hfc_error error;
	cr_expect_eq(refusal("InvalidToken", "Token (secret) is expired", &error), -EKEYEXPIRED);
	cr_expect_str_eq(error.text, "InvalidToken");
	refusal("IOException", "bad URL /a?delegation=secret", &error);
	cr_expect_str_eq(error.text, "IOException");
}

static int parse_two_blocks(int second_start, int length, const char *token,
			    struct hfc_hdfs_blocks *blocks)
{
#define BLOCK                                                                                      \
	"{'startOffset':%d, 'blockToken':{'urlString':'%s'}, 'block':{'blockPoolId':'p',"          \
	"'blockId':7, 'generationStamp':1, 'numBytes':%d},"                                        \
	"'locations':[{'ipAddr':'127.0.0.1', 'hostName':'near', 'xferPort':9866}]}"
	g_autofree char *text =
		g_strdup_printf("{'LocatedBlocks':{'fileLength':%d, 'isUnderConstruction':false,"
				"'locatedBlocks':[" BLOCK "," BLOCK "]}}",
				length, 0, token, 100, second_start, token, 30);
	json_auto_t *json = load(text);
	return hfc_hdfs_parse_blocks(json, true, blocks);
}

Test(blocks, are_found_by_offset_whatever_their_sizes)
{
	struct hfc_hdfs_blocks blocks;
	cr_assert_eq(parse_two_blocks(100, 130, "AAAAAA", &blocks), 0);
	cr_expect_eq(hfc_hdfs_block_at(&blocks, 99), &blocks.block[0]);
	cr_expect_eq(hfc_hdfs_block_at(&blocks, 100), &blocks.block[1]);
	cr_expect_null(hfc_hdfs_block_at(&blocks, 130));
	cr_expect_str_eq(blocks.block[1].replicas[0].host, "near");
	hfc_hdfs_blocks_clear(&blocks);
}

Test(blocks, must_cover_the_file_and_have_whole_tokens)
{
	static const struct {
		int second_start, length;
		const char *token;
	} cases[] = {{101, 131, "AAAAAA"},
		     {100, 131, "AAAAAA"},
		     {100, 130, "AAAA"},
		     {100, 130, ""},
		     {100, 130, "_wAAAA"}};
	for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
		struct hfc_hdfs_blocks blocks;
		cr_expect_eq(parse_two_blocks(cases[i].second_start, cases[i].length,
					      cases[i].token, &blocks),
			     -EBADMSG, "case %zu", i);
		hfc_hdfs_blocks_clear(&blocks);
	}
}

Test(blocks, take_a_token_whose_identifier_is_long)
{
	uint8_t token[2 + 200 + 3] = {0x8f, 200};
	memset(token + 2, 0xfb, 200); /* its base64 has both '-' and '_' */
	g_autofree char *text = g_base64_encode(token, sizeof(token));
	g_strdelimit(g_strdelimit(text, "+", '-'), "/", '_');
	*strchrnul(text, '=') = '\0';

	struct hfc_hdfs_blocks blocks;
	cr_assert_eq(parse_two_blocks(100, 130, text, &blocks), 0);
	const GByteArray *header = blocks.block[0].header;
	cr_expect_not_null(memmem(header->data, header->len, token + 2, 200));
	hfc_hdfs_blocks_clear(&blocks);
}
