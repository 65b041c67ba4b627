executable(
  'space-ingress',
  'main.c',
  dependencies: [lib_daemon, lib_net],
  install: true,
  install_dir: program_directory,
)
