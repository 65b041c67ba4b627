bucket_source = files('bucket.c')

executable(
  'space-store',
  bucket_source,
  'main.c',
  'part.c',
  dependencies: [lib_daemon, dependency('libcurl'), dependency('libzstd')],
  install: true,
  install_dir: program_directory,
)
