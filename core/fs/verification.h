/* Identifies an HFile by its content, where timestamps cannot prove that it is unchanged. */
#pragma once

#include "core/fs/handles.h"

/*
 * A hash of the file's tail, extended by one sample after another. The catalog may hold any stage
 * of it, since a rename can change whether a file's timestamps are reliable.
 */
struct hfc_fingerprint {
	bool includes_samples; /* else they are read only if the tail does not match `expected` */
	uint64_t expected;     /* 0 if the catalog has none */

	/* Results. */
	uint64_t value;
	bool matches; /* some stage equals `expected` */
};

/* Also parses the trailer. Returns -EIO if the origin fails, or -EBADMSG if it is no HFile. */
int hfc_read_fingerprint(struct hfc_origin_handle *origin_handle, uint64_t file_size,
			 struct hfc_fingerprint *fingerprint, struct hfc_trailer *trailer);

enum hfc_verification {
	HFC_VERIFIED_UNCHANGED,
	HFC_VERIFIED_PARTIALLY, /* the cached blocks match, but the kernel may hold other bytes */
	HFC_VERIFIED_CHANGED,
	HFC_VERIFICATION_FAILED, /* the origin could not be read */
};

/* A comparison of a content's cached ranges with its file, in batches. */
struct hfc_comparison {
	struct hfc_content *content; /* borrowed */
	struct hfc_range *ranges;
	size_t range_count, next_index;
	enum hfc_verification result; /* so far */
};

void hfc_begin_comparison(struct hfc_comparison *comparison, struct hfc_content *content);
void hfc_end_comparison(struct hfc_comparison *comparison);
typedef struct hfc_comparison hfc_comparison;
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(hfc_comparison, hfc_end_comparison)

static inline bool hfc_has_next_batch(const struct hfc_comparison *comparison)
{
	return comparison->next_index < comparison->range_count &&
	       comparison->result <= HFC_VERIFIED_PARTIALLY;
}

/* Makes one read, of at most `batch_size` bytes or one range. Returns the byte count. */
uint64_t hfc_compare_next_batch(struct hfc_comparison *comparison,
				struct hfc_origin_handle *origin_handle, uint64_t batch_size);

/* Marks the pages stale unless all are verified, and detaches a `content` that has changed. */
void hfc_apply_verification(struct hfc_inode *inode, struct hfc_content *content,
			    enum hfc_verification result);

/*
 * On a RAM filesystem, compares each cached byte with the file, if that is due. Otherwise returns
 * HFC_VERIFIED_UNCHANGED.
 */
enum hfc_verification hfc_compare_cached_blocks(struct hfc_fs *fs, struct hfc_content *content,
						struct hfc_origin_handle *origin_handle,
						const struct stat *status);

/*
 * Checks the content of an open file against `origin_handle`. Returns false, having retired the
 * content and marked the pages stale, if it differs, or if `origin_handle` fails and `must_succeed`
 * is set.
 */
bool hfc_verify_open_file(struct hfc_inode *inode, struct hfc_origin_handle *origin_handle,
			  bool must_succeed);
