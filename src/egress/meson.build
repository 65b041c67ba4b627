executable(
  'space-egress',
  'config.c',
  'gateways.c',
  'keys.c',
  'main.c',
  'refresher.c',
  'report.c',
  'secrets.c',
  'trust.c',
  dependencies: [lib_daemon, dependency('libcares')],
  install: true,
  install_dir: program_directory,
)
