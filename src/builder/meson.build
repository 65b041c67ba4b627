executable(
  'space-builder',
  'build.c',
  'copy.c',
  'import.c',
  'log.c',
  'machine.c',
  'main.c',
  'queue.c',
  'steps.c',
  dependencies: lib_service,
  install: true,
  install_dir: program_directory,
)
