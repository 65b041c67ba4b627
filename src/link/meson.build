executable(
  'space-link',
  '../ingress/relay.c',
  'database.c',
  'main.c',
  'peer.c',
  'probe.c',
  'standby.c',
  'wire.c',
  dependencies: [lib_daemon, libssl],
  install: true,
  install_dir: program_directory,
)
