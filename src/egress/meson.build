executable(
  'space-egress',
  'config.c',
  'keys.c',
  'main.c',
  'peer.c',
  'report.c',
  'secrets.c',
  'trust.c',
  dependencies: [lib_daemon, dependency('libcares')],
  install: true,
  install_dir: program_directory,
)
