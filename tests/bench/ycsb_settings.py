"""The HBase settings of the YCSB benchmark: those of both sides, and the tuned BucketCache."""

import math
from pathlib import Path

from ycsb_cases import MIB, Deployment
from ycsb_tables import StoreFile

Settings = dict[str, object]

WARM_UP_THREAD_COUNT = 64
BUCKET_ALIGNMENT = 256
# The next block's header, the metadata of a cached block, and a persistent cache's timestamp.
BUCKET_OVERHEAD = 33 + 13 + 8
# A block ends with the cell that reaches BLOCKSIZE.
MAX_BLOCK_EXCESS = 256
# The default of 128 MiB, scaled as a cache of 32 GiB is to one of 64 MiB.
FLUSH_SIZE = 256 << 10

COMMON_SETTINGS: Settings = {
    "hbase.unsafe.stream.capability.enforce": False,
    "hbase.wal.provider": "filesystem",
    "hbase.regionserver.handler.count": WARM_UP_THREAD_COUNT,
    "hbase.regionserver.msginterval": 1000,
    "hbase.regionserver.region.split.policy": (
        "org.apache.hadoop.hbase.regionserver.DisabledRegionSplitPolicy"
    ),
    "hbase.hregion.majorcompaction": 0,
    "hbase.hregion.memstore.flush.size": FLUSH_SIZE,
    # Files below this size are compacted whatever their ratio. Its default is the flush size's.
    "hbase.hstore.compaction.min.size": FLUSH_SIZE,
    "hbase.hregion.memstore.block.multiplier": 64,
    "hbase.table.sanity.checks": False,
    # HBase's defaults, which hbase-cluster.xml overrides.
    "hfile.block.cache.size": 0.4,
    "hbase.hstore.compaction.min": 3,
    "hbase.hstore.blockingStoreFiles": 16,
}


def _round_up(size: int, alignment: int) -> int:
    return math.ceil(size / alignment) * alignment


def fit_bucket_sizes(block_sizes: list[int], max_block_size: int) -> list[int]:
    """Returns a slot size for 99% of the sorted `block_sizes`, and one for any other block.

    A bucket holds four of the largest slots, so it has no remainder if that size is a multiple
    of the other.
    """
    fitted = _round_up(
        block_sizes[len(block_sizes) * 99 // 100] + BUCKET_OVERHEAD, BUCKET_ALIGNMENT
    )
    return sorted({fitted, _round_up(max_block_size + BUCKET_OVERHEAD, fitted)})


def tune_bucket_cache(
    deployment: Deployment, store_file: StoreFile, size: int, device: Path | None = None
) -> Settings:
    """Returns the settings of a BucketCache of `size` bytes that keeps blocks as stored."""
    max_block_size = deployment.table_format.block_size + MAX_BLOCK_EXCESS
    bucket_sizes = fit_bucket_sizes(store_file.block_sizes, max_block_size)
    return {
        "hbase.bucketcache.ioengine": f"file:{device}" if device else "offheap",
        "hbase.bucketcache.size": size // MIB,
        "hbase.bucketcache.bucket.sizes": ",".join(map(str, bucket_sizes)),
        "hbase.block.data.cacheonread": True,
        "hbase.block.data.cachecompressed": deployment.table_format.compression != "NONE",
        "hbase.rs.cacheblocksonwrite": True,
        "hbase.rs.cachecompactedblocksonwrite": True,
        "hbase.bucketcache.acceptfactor": 0.99,
        "hbase.bucketcache.minfactor": 0.97,
        "hbase.bucketcache.extrafreefactor": 0.02,
        "hbase.bucketcache.single.factor": 0.125,
        "hbase.bucketcache.multi.factor": 0.875,
        "hbase.bucketcache.memory.factor": 0,
    }
