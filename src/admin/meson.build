executable(
  'space-admin',
  'change.c',
  'diagnostics.c',
  'fixture.c',
  'jobs.c',
  'main.c',
  'methods.c',
  'selftest.c',
  dependencies: [lib_firstboot, lib_daemon, dependency('libcares')],
  install: true,
  install_dir: program_directory,
)
