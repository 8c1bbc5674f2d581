# This code runs inside other programs. The codecs' libraries are linked statically, so that a
# shared library that contains it can hide them from the program.
client_dependencies = [threads]
foreach name : ['liblz4', 'libzstd', 'libxxhash']
  client_dependencies += dependency(name, static: true)
endforeach

# The read path, which the preload library and libhfcache share.
client_sources = files(
  'connection.c',
  'device_descriptors.c',
  'device_reader.c',
  'entry_reader.c',
  'private_descriptor.c',
  'read.c',
  'rpc.c',
  'shared_mapping.c',
  'thread_buffer.c',
  'uring_reader.c',
)

api_sources = files(
  'client.c',
  'client_session.c',
  'client_state.c',
  'discovery.c',
  'file_open.c',
  'file_read.c',
  'file_submit.c',
  'file_write.c',
  'monitor.c',
  'origin_reports.c',
  'read_ahead_model.c',
  'read_run.c',
  'version_hash.c',
)

# Those programs have no sanitizer runtime.
client_options = {
  'include_directories': root,
  'dependencies': client_dependencies,
  'gnu_symbol_visibility': 'hidden',
  'override_options': ['b_sanitize=none', 'b_lto=false'],
}
client_c_args = ['-U_FORTIFY_SOURCE', '-fno-plt']

client = declare_dependency(
  include_directories: root,
  dependencies: client_dependencies,
  link_with: static_library('client', client_sources, protocol_sources, decompression_sources,
    c_args: client_c_args, kwargs: client_options))

api_archive = static_library('hfcache-api',
  api_sources, client_sources, protocol_sources, decompression_sources,
  c_args: client_c_args + ['-DHFC_SUPPORTS_DLOPEN'], kwargs: client_options)

# A client's thread may outlive hfc_disconnect(), so its code must stay mapped after dlclose().
api_link_args = ['-Wl,-z,now', '-Wl,-z,nodelete']

# For a shared library that contains the API and does not export it.
libhfcache_static = declare_dependency(
  include_directories: root,
  dependencies: client_dependencies,
  link_args: api_link_args + ['-Wl,--exclude-libs,ALL'],
  link_with: api_archive)

libhfcache = shared_library('hfcache',
  link_whole: api_archive,
  link_args: api_link_args + ['-Wl,--version-script=' + meson.current_source_dir() / 'hfcache.map'],
  link_depends: 'hfcache.map',
  version: '1.0.0',
  install: true,
  kwargs: client_options)

executable('example', 'example.c', link_with: libhfcache, build_by_default: false)

install_headers('hfcache.h')
install_data('example.c', install_dir: get_option('datadir') / 'hfcache', install_tag: 'devel')
import('pkgconfig').generate(
  name: 'hfcache',
  description: 'The look-aside client of the hfcache block cache',
  libraries: ['-L${libdir}', '-lhfcache'])
