executable(
  'space-webhooks',
  'main.c',
  'post.c',
  'target.c',
  dependencies: [lib_daemon, lib_netpolicy, dependency('libcurl')],
  install: true,
  install_dir: program_directory,
)
