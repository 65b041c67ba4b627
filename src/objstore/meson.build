executable(
  'space-store',
  'bucket.c',
  'main.c',
  'part.c',
  dependencies: [lib_daemon, dependency('libcurl'), dependency('libzstd')],
  install: true,
  install_dir: program_directory,
)
