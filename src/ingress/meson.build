executable(
  'space-ingress',
  'main.c',
  'relay.c',
  dependencies: [lib_daemon, libssl],
  install: true,
  install_dir: program_directory,
)
