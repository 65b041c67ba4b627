executable(
  'space-link',
  'database.c',
  'main.c',
  'peer.c',
  'probe.c',
  'standby.c',
  'wire.c',
  dependencies: [lib_daemon, lib_net],
  install: true,
  install_dir: program_directory,
)
