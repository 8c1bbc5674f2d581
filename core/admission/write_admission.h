/*
 * Cache-on-write: admits the blocks of a file that is written sequentially from offset 0, under a
 * provisional content id. One thread at a time may use a struct hfc_write_admission.
 */
#pragma once

#include "core/admission/settings.h"
#include "core/catalog/catalog.h"

struct hfc_write_admission;

enum hfc_write_status {
	HFC_WRITE_IN_PROGRESS,
	HFC_WRITE_COMPLETE, /* the bytes so far are an HFile, which may be committed */
	HFC_WRITE_REJECTED, /* they are no HFile, or its policy caches none of it */
};

[[nodiscard]] struct hfc_write_admission *
hfc_begin_write_admission(struct hfc_catalog *catalog,
			  const struct hfc_admission_settings *settings, const char *path);

/* Call these three before the first bytes. */

/* The bytes are the plaintext of an encrypted file. */
void hfc_declare_written_file_encrypted(struct hfc_write_admission *writer);

enum hfc_writer_kind {
	HFC_WRITER_UNKNOWN, /* the settings of both kinds apply, until the file's end tells */
	HFC_WRITER_FLUSH,
	HFC_WRITER_COMPACTION,
};

void hfc_declare_writer_kind(struct hfc_write_admission *writer, enum hfc_writer_kind kind);

/* Declares a compaction, and one file that it reads. Takes its own reference. */
void hfc_declare_compaction_input(struct hfc_write_admission *writer, struct hfc_content *input);

/*
 * Takes the bytes at `offset`. A gap loses the blocks that it touches. An offset before the end of
 * the previous bytes rejects the file, as do bytes after the trailer. May block while the policy is
 * resolved, or a device is read.
 */
[[nodiscard]] enum hfc_write_status hfc_admit_written_bytes(struct hfc_write_admission *writer,
							    uint64_t offset, const uint8_t *bytes,
							    size_t length);

/*
 * After HFC_WRITE_COMPLETE, returns the provisional content and the hash of its tail, which are for
 * hfc_commit_content(). The reference stays the writer's.
 */
struct hfc_content *hfc_get_written_content(const struct hfc_write_admission *writer,
					    uint64_t *tail_hash);

/*
 * If the content has been committed, marks the inputs that it replaces as dead. Otherwise drops the
 * admitted blocks. Accepts nullptr.
 */
void hfc_free_write_admission(struct hfc_write_admission *writer);
