/*
 * A store through a shared mapping updates a file's times only if it faults, and it does not fault
 * while its page is dirty.
 */
#pragma once

#include "core/fetch/origin_file.h"
#include "core/fs/state.h"

/*
 * For a file on a local disk. Returns whether every later store will change its ctime. If it may
 * have a writer, that takes a writeback of its dirty pages, which write-protects them. With
 * `yields_to_writers`, a writer that is certain gives false instead.
 */
[[nodiscard]] bool hfc_expose_mapped_stores(const struct hfc_origin_handle *origin_handle,
					    bool yields_to_writers);
