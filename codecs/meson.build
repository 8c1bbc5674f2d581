codec_libraries = [
  meson.get_compiler('c').find_library('bz2'),
  dependency('libbrotlidec'),
  dependency('libbrotlienc'),
  dependency('libdeflate'),
  dependency('libisal'),
  dependency('liblz4'),
  dependency('liblzma'),
  dependency('libzstd'),
  dependency('snappy'),
]

# The only part that core/client links.
decompression_sources = files('decompression.c', 'snappy_decoder.c', 'snappy_streams.c')

codecs = declare_dependency(
  include_directories: root,
  link_with: static_library('codecs', 'checksum.c', 'codec.c', 'hbase.c', 'hbase_methods.c',
    decompression_sources, include_directories: root, dependencies: codec_libraries, gnu_symbol_visibility: 'hidden'),
  dependencies: codec_libraries)
