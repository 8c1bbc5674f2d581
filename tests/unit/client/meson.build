# Compiled again rather than linked, so that sanitizers instrument the client.
unit_suites += {
  'client': client_sources + files(
    '../../../core/client/read_ahead_model.c',
    '../../../core/client/read_run.c',
    '../../../core/client/version_hash.c',
    'fixture.c',
    'test_connection.c',
    'test_read.c',
    'test_read_ahead.c',
    'test_version_hash.c',
  ),
}
