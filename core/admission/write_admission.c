#include "core/admission/write_admission.h"

#include "core/admission/block_admission.h"
#include "core/admission/inheritance.h"
#include "core/admission/store_history.h"
#include "core/base/clock.h"
#include "core/catalog/content_policy.h"
#include "core/hfile/block_parser.h"

/* Each input holds one decompressed block in memory. */
constexpr guint MAX_INPUT_COUNT = 1024;

struct hfc_write_admission {
	struct hfc_catalog *catalog;
	struct hfc_admission_settings settings;
	char *path;
	bool is_decrypted;
	struct hfc_block_parser parser;
	enum hfc_write_status status;
	uint64_t tail_hash;

	/* As declared by the front end, until the file info at the end decides it. */
	enum hfc_writer_kind kind;
	GPtrArray *inputs; /* of contents */

	/* From the first valid block header on. */
	struct hfc_content *content;
	struct hfc_inheritance *inheritance; /* of an adaptive compaction */
	bool expects_reads;		     /* of an adaptive flush */
	bool has_unselected_data; /* data blocks were admitted other than by inheritance */
};

struct hfc_write_admission *hfc_begin_write_admission(struct hfc_catalog *catalog,
						      const struct hfc_admission_settings *settings,
						      const char *path)
{
	struct hfc_write_admission *writer = g_new(struct hfc_write_admission, 1);
	*writer = (struct hfc_write_admission){
		.catalog = catalog,
		.settings = *settings,
		.path = g_strdup(path),
		.inputs = g_ptr_array_new_with_free_func((GDestroyNotify)hfc_unref_content),
	};
	hfc_init_block_parser(&writer->parser);
	return writer;
}

void hfc_declare_written_file_encrypted(struct hfc_write_admission *writer)
{
	writer->is_decrypted = true;
}

void hfc_declare_writer_kind(struct hfc_write_admission *writer, enum hfc_writer_kind kind)
{
	writer->kind = kind;
}

void hfc_declare_compaction_input(struct hfc_write_admission *writer, struct hfc_content *input)
{
	writer->kind = HFC_WRITER_COMPACTION;
	if (!input->has_trailer || writer->inputs->len == MAX_INPUT_COUNT ||
	    g_ptr_array_find(writer->inputs, input, nullptr))
		return;
	g_ptr_array_add(writer->inputs, hfc_ref_content(input));
}

void hfc_free_write_admission(struct hfc_write_admission *writer)
{
	if (!writer)
		return;
	if (writer->content && writer->kind == HFC_WRITER_COMPACTION &&
	    hfc_get_content_identity(writer->content).file_key) {
		hfc_mark_replaced_inputs_dead(writer->inputs, writer->content);
		hfc_count(HFC_COUNT_COMPACTIONS, 1);
	}
	g_clear_pointer(&writer->inheritance, hfc_free_inheritance);
	g_ptr_array_unref(writer->inputs);
	g_clear_pointer(&writer->content, hfc_unref_content);
	hfc_clear_block_parser(&writer->parser);
	g_free(writer->path);
	g_free(writer);
}

/* The larger of the inputs' total size and the output's size so far. */
static uint64_t get_compaction_size(const struct hfc_write_admission *writer)
{
	uint64_t input_size = 0;
	for (guint i = 0; i < writer->inputs->len; i++)
		input_size += ((const struct hfc_content *)writer->inputs->pdata[i])->size;
	return MAX(input_size, writer->parser.input_size);
}

static bool should_cache_all_data(const struct hfc_write_admission *writer)
{
	const struct hfc_content *content = writer->content;
	bool caches_flush = content->settings[HFC_CACHE_DATA_ON_WRITE] || writer->expects_reads;
	bool caches_compaction =
		content->settings[HFC_CACHE_COMPACTED_BLOCKS_ON_WRITE] &&
		get_compaction_size(writer) <= writer->settings.compaction_threshold;
	return (writer->kind != HFC_WRITER_COMPACTION && caches_flush) ||
	       (writer->kind != HFC_WRITER_FLUSH && caches_compaction);
}

/* As in HBase, caching data blocks implies caching the index and bloom blocks. */
static bool should_cache_metadata(const struct hfc_write_admission *writer,
				  enum hfc_block_type type)
{
	const struct hfc_content *content = writer->content;
	bool caches_index = content->settings[HFC_CACHE_INDEX_ON_WRITE];
	bool caches_blooms = content->settings[HFC_CACHE_BLOOMS_ON_WRITE];
	if (writer->settings.is_adaptive || should_cache_all_data(writer))
		return true;
	switch (type) {
	case HFC_BLOCK_LEAF_INDEX:
	case HFC_BLOCK_INTERMEDIATE_INDEX:
		return caches_index;
	case HFC_BLOCK_BLOOM_CHUNK:
	case HFC_BLOCK_META:
		return caches_blooms;
	default:
		return caches_index || caches_blooms;
	}
}

/* `history` is that of an inherited block, or nullptr. Returns whether the block is cached. */
static bool insert_block(const struct hfc_write_admission *writer, struct hfc_block block,
			 const uint8_t *bytes, const struct hfc_access_history *history)
{
	struct hfc_range cached_range = {block.range.start, MIN(block.range.end + HFC_HEADER_MAX,
								writer->parser.input_size)};
	if (hfc_admit_block(writer->content, block, cached_range, bytes,
			    history ? HFC_ADMIT_INHERITED : HFC_ADMIT_WRITE, history))
		return false;
	hfc_count(HFC_COUNT_BLOCKS_CACHED_ON_WRITE, 1);
	return true;
}

static bool admit_block(const struct hfc_write_admission *writer,
			const struct hfc_parsed_block *parsed,
			const struct hfc_access_history *history)
{
	struct hfc_block block = {{parsed->offset, parsed->offset + parsed->header.size},
				  parsed->header.type};
	return hfc_verify_block(writer->content, &parsed->header, parsed->offset, parsed->bytes) &&
	       insert_block(writer, block, parsed->bytes, history);
}

static void select_data_block(struct hfc_write_admission *writer,
			      const struct hfc_parsed_block *parsed)
{
	struct hfc_access_history history;
	bool may_cache = writer->content->settings[HFC_BLOCKCACHE];
	if (may_cache && writer->inheritance &&
	    hfc_inherit_history(writer->inheritance, &parsed->header, parsed->bytes, &history) &&
	    admit_block(writer, parsed, &history))
		hfc_count(HFC_COUNT_INHERITED_BYTES, parsed->header.size);
	else if (may_cache && should_cache_all_data(writer) && admit_block(writer, parsed, nullptr))
		writer->has_unselected_data = true;
	else if (writer->kind == HFC_WRITER_COMPACTION)
		hfc_count(HFC_COUNT_SKIPPED_BYTES, parsed->header.size);
}

static void start_file(struct hfc_write_admission *writer)
{
	writer->content = hfc_create_provisional_content(writer->catalog, writer->path);
	writer->content->is_decrypted = writer->is_decrypted;
	hfc_apply_content_policy(writer->content);
	if (!writer->settings.is_adaptive)
		return;
	if (writer->kind == HFC_WRITER_COMPACTION)
		writer->inheritance = hfc_begin_inheritance(writer->inputs, writer->content);
	else
		writer->expects_reads = hfc_predict_flush_reads(writer->content);
}

static enum hfc_write_status finish_file(struct hfc_write_admission *writer,
					 const struct hfc_parsed_block *parsed)
{
	struct hfc_content *content = writer->content;
	if (parsed->has_file_info || writer->kind == HFC_WRITER_UNKNOWN)
		writer->kind = parsed->file_info.from_compaction ? HFC_WRITER_COMPACTION
								 : HFC_WRITER_FLUSH;
	if (writer->has_unselected_data && !should_cache_all_data(writer))
		hfc_cache_drop_data(content->cache, content->id);
	if (!should_cache_metadata(writer, HFC_BLOCK_TRAILER))
		return HFC_WRITE_REJECTED;

	content->size = writer->parser.input_size;
	hfc_set_content_trailer(content, &parsed->trailer);
	/* Another writer that sees this time reads the trailer. */
	content->flushed_at = writer->kind == HFC_WRITER_COMPACTION ? 0 : hfc_now();
	insert_block(writer, (struct hfc_block){{parsed->offset, content->size}, HFC_BLOCK_TRAILER},
		     parsed->bytes, nullptr);
	writer->tail_hash = hfc_hash_tail(parsed->tail, parsed->tail_length);
	return HFC_WRITE_COMPLETE;
}

static enum hfc_write_status admit_parsed_blocks(struct hfc_write_admission *writer)
{
	for (;;) {
		struct hfc_parsed_block parsed;
		enum hfc_parse_result result = hfc_parse_next_block(&writer->parser, &parsed);
		if (result == HFC_PARSE_INCOMPLETE)
			return HFC_WRITE_IN_PROGRESS;
		if (result == HFC_PARSE_INVALID)
			return HFC_WRITE_REJECTED;
		if (!writer->content)
			start_file(writer);
		if (result == HFC_PARSE_TRAILER)
			return finish_file(writer, &parsed);
		if (!should_cache_metadata(writer, HFC_BLOCK_TRAILER))
			return HFC_WRITE_REJECTED;
		if (result == HFC_PARSE_HEADER)
			return HFC_WRITE_IN_PROGRESS;

		if (hfc_block_is_data(parsed.header.type))
			select_data_block(writer, &parsed);
		else if (should_cache_metadata(writer, parsed.header.type))
			admit_block(writer, &parsed, nullptr);
	}
}

enum hfc_write_status hfc_admit_written_bytes(struct hfc_write_admission *writer, uint64_t offset,
					      const uint8_t *bytes, size_t length)
{
	if (writer->status != HFC_WRITE_IN_PROGRESS || offset < writer->parser.input_size ||
	    offset > HFC_FILE_OFFSET_MAX) {
		writer->status = HFC_WRITE_REJECTED;
		return writer->status;
	}
	if (offset > writer->parser.input_size)
		hfc_skip_parser_input(&writer->parser, offset);
	hfc_append_parser_input(&writer->parser, bytes, length);
	writer->status = admit_parsed_blocks(writer);
	return writer->status;
}

struct hfc_content *hfc_get_written_content(const struct hfc_write_admission *writer,
					    uint64_t *tail_hash)
{
	*tail_hash = writer->tail_hash;
	return writer->content;
}
