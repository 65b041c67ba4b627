executable(
  'space-webhooks',
  'main.c',
  'post.c',
  'target.c',
  dependencies: [lib_gateway, dependency('libcurl')],
  install: true,
  install_dir: program_directory,
)
