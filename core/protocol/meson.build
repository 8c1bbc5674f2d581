# core/client compiles these again, with its own flags.
protocol_sources = files('descriptor_passing.c', 'hdfs_version.c', 'insert_ring.c', 'lookup.c',
  'memory_layout.c', 'segment_format.c')
core_sources += protocol_sources
