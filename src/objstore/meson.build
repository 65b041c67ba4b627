bucket_sources = files('bucket.c', 'location.c', 'upload.c', 'xml.c')

executable(
  'space-store',
  bucket_sources,
  'main.c',
  'part.c',
  dependencies: [lib_daemon, lib_aws, dependency('libzstd')],
  install: true,
  install_dir: program_directory,
)
