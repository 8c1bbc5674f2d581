# It is loaded into programs that carry no sanitizer's runtime, and binds its own calls at once.
# The codecs are hidden, so that they never replace a program's own versions.
preload = shared_library('hfcache-preload',
  files(
    'calls_close.c',
    'calls_open.c',
    'calls_read.c',
    'credentials.c',
    'descriptor_table.c',
    'direct.c',
    'directories.c',
    'fingerprint.c',
    'identification.c',
    'libc.c',
    'no_allocation.c',
    'read_through.c',
    'startup.c',
    'vfork.c',
  ),
  dependencies: [client, cc.find_library('dl')],
  c_args: ['-U_FORTIFY_SOURCE', '-fno-plt'],
  link_args: ['-Wl,-z,now', '-Wl,-z,nodelete', '-Wl,--exclude-libs,ALL',
    '-Wl,--wrap=malloc', '-Wl,--wrap=calloc'],
  gnu_symbol_visibility: 'hidden',
  override_options: ['b_sanitize=none', 'b_lto=false'],
  install: true)

configure_file(output: 'paths.h', configuration: {
  'HFC_LIBDIR': '"@0@"'.format(get_option('libdir')),
  'HFC_FULL_LIBDIR': '"@0@"'.format(get_option('prefix') / get_option('libdir')),
})
