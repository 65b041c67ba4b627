# The fuzzers and unit tests share these.
link_parsers = files('scram.c', 'wire.c')

executable(
  'space-link',
  'login.c',
  'main.c',
  'peer.c',
  'resolver.c',
  'servers.c',
  'standby.c',
  'transport.c',
  'tunnel.c',
  'witness.c',
  link_parsers,
  dependencies: [lib_daemon, lib_net],
  install: true,
  install_dir: program_directory,
)
