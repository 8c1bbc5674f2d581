/* Decodes index blocks. */
#include "core/hfile/index.h"

#include "core/base/protobuf.h"
#include "core/hfile/encoding.h"
#include "core/hfile/hfile.h"

enum {
	ENTRY_MIN = sizeof(uint64_t) + sizeof(uint32_t)
};

static struct hfc_decoded_index *index_new(struct hfc_index_key key, struct hfc_bytes payload,
					   uint32_t count)
{
	if (count > HFC_INDEX_ENTRIES_MAX || count > payload.length / ENTRY_MIN)
		return NULL;
	struct hfc_decoded_index *index =
		g_atomic_rc_box_alloc(sizeof(*index) + count * sizeof(*index->children));
	index->key = key;
	index->recency = (GList){.data = index};
	index->count = count;
	return index;
}

void hfc_index_release(struct hfc_decoded_index *index)
{
	g_atomic_rc_box_release(index);
}

static bool take_child(struct hfc_bytes *entry, struct hfc_decoded_index *index, uint32_t position)
{
	uint64_t offset = hfc_take64(entry);
	uint32_t size = hfc_take32(entry);
	uint64_t floor = position ? hfc_extent_end(index->children[position - 1]) : 0;
	index->children[position] = (struct hfc_extent){offset, size};
	return size >= HFC_HEADER_MIN && size <= HFC_BLOCK_MAX && offset >= floor &&
	       offset < index->key.offset && size <= index->key.offset - offset;
}

static bool take_root_entries(struct hfc_bytes payload,
			      struct hfc_bytes (*take_key)(struct hfc_bytes *),
			      struct hfc_decoded_index *index)
{
	for (uint32_t i = 0; i < index->count; i++)
		if (!take_child(&payload, index, i) || take_key(&payload).broken)
			return false;
	return true;
}

struct hfc_decoded_index *hfc_index_decode_root(struct hfc_index_key key, struct hfc_bytes payload,
						uint32_t count)
{
	g_autoptr(hfc_decoded_index) index = index_new(key, payload, count);
	/* Some versions of Hudi write a key's length in protobuf's way rather than Hadoop's. */
	if (index && (take_root_entries(payload, hfc_take_vbytes, index) ||
		      take_root_entries(payload, hfc_take_delimited, index)))
		return g_steal_pointer(&index);
	return NULL;
}

struct hfc_decoded_index *hfc_index_decode(struct hfc_index_key key, struct hfc_bytes payload)
{
	uint32_t count = hfc_take32(&payload);
	struct hfc_bytes starts = hfc_take(&payload, (count + UINT64_C(1)) * sizeof(uint32_t));
	g_autoptr(hfc_decoded_index) index = count ? index_new(key, payload, count) : NULL;
	for (uint32_t i = 0; index && i < count; i++) {
		struct hfc_bytes entry = payload;
		hfc_take(&entry, hfc_take32(&starts));
		if (!take_child(&entry, index, i))
			return NULL;
	}
	return g_steal_pointer(&index);
}
