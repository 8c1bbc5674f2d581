/* Reads from the best replica that works, on pooled connections. Any thread may call. */
#pragma once

#include "core/origin/hdfs/transfer.h"

struct hfc_datanodes;

struct hfc_datanodes *hfc_datanodes_new(void);
void hfc_datanodes_free(struct hfc_datanodes *nodes);

/*
 * Tries each replica once, those that failed lately last, and gives the last one's error: one of
 * hfc_transfer_read(), or -EHOSTUNREACH. `patience` is how long a DataNode may take over a small
 * read before the next is asked. `error` tells of the last replica that failed, even if another
 * then served.
 */
int hfc_datanodes_read(struct hfc_datanodes *nodes, const struct hfc_block_read *read,
		       int64_t patience, int64_t deadline, struct hfc_error *error);
