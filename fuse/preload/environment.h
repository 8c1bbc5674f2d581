/* What `hfcache run` tells the library. */
#pragma once

#define HFC_NO_CACHE_BLOCKS_VARIABLE "HFCACHE_NO_CACHE_BLOCKS"
