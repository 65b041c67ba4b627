executable(
  'space-link',
  'main.c',
  'peer.c',
  'resolver.c',
  'servers.c',
  'standby.c',
  'transport.c',
  'tunnel.c',
  'witness.c',
  dependencies: [lib_daemon, lib_net],
  install: true,
  install_dir: program_directory,
)
