unit_suites += {'codecs': files('test_checksum.c', 'test_codecs.c', 'test_decompression.c',
  'test_snappy_streams.c')}
