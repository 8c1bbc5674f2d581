project('hfcache', 'c',
  version: '0.2.0',
  license: 'Apache-2.0',
  meson_version: '>= 1.13',
  default_options: ['c_std=c23', 'warning_level=2', 'buildtype=debugoptimized'])

cc = meson.get_compiler('c')
# Clang builds only the sanitized programs and the fuzzers.
compiler_version = {'gcc': '>= 16', 'clang': '>= 22'}.get(cc.get_id(), '< 0')
if not cc.version().version_compare(compiler_version)
  error('hfcache needs GCC 16 or Clang 22, but the C compiler is @0@ @1@; set CC'.format(
    cc.get_id(), cc.version()))
endif
add_project_arguments(
  '-D_GNU_SOURCE', '-DHFC_VERSION="@0@"'.format(meson.project_version()),
  '-Wno-unused-parameter', '-Wshadow', '-Wmissing-prototypes', '-Wvla',
  language: 'c')

root = include_directories('.')
python = import('python').find_installation()  # the one that runs Meson
threads = dependency('threads')
glib = dependency('glib-2.0', include_type: 'system')
jansson = dependency('jansson')
xxhash = dependency('libxxhash')

subdir('codecs')
subdir('core')
subdir('fuse')
subdir('tools')
subdir('packaging')
if get_option('tests').allowed()
  subdir('tests')
endif
