executable(
  'space-admin',
  'change.c',
  'jobs.c',
  'main.c',
  'methods.c',
  dependencies: [lib_firstboot, lib_daemon],
  install: true,
  install_dir: program_directory,
)
