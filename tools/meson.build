sample_sources = files('sample/blocks.c', 'sample/file.c', 'sample/rows.c')
survey_sources = files('inspect/buckets.c', 'inspect/sizes.c', 'inspect/survey.c')
inspect_sources = survey_sources + files('inspect/directory.c', 'inspect/print.c', 'inspect/report.c')

tool_sources = inspect_sources + sample_sources + files(
  'advise.c',
  'arguments.c',
  'config.c',
  'doctor.c',
  'inspect.c',
  'main.c',
  'run.c',
  'sample.c',
  'stats.c',
  'top.c',
  'top_table.c',
  'watch.c',
)
tool_dependencies = [fuse_supervisor, dependency('ncursesw', include_type: 'system')]
tool_sources += files('each_file.c', 'evict.c', 'holdings.c', 'policy.c', 'status.c', 'warm.c')
tool_sources += files('reload.c', 'start.c', 'stop.c', 'timeout/stall_guard.c', 'worker.c')
tool_dependencies += dependency('libsystemd')

# A library of its own, so that only its files are compiled with minizip and the data directory.
tool_dependencies += declare_dependency(link_with: static_library('doctor',
  'doctor/daemon.c',
  'doctor/discovery.c',
  'doctor/findings.c',
  'doctor/plugin_jar.c',
  'doctor/site.c',
  'doctor/user.c',
  c_args: [
    '-DHFC_DATADIR="@0@"'.format(get_option('datadir')),
    '-DHFC_FULL_DATADIR="@0@"'.format(get_option('prefix') / get_option('datadir')),
  ],
  dependencies: [fuse_supervisor, dependency('minizip', include_type: 'system')]))

hfcache = executable('hfcache', tool_sources, dependencies: tool_dependencies, install: true)
