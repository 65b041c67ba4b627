executable(
  'space-setup',
  'main.c',
  'migrate.c',
  'seal.c',
  dependencies: lib_daemon,
  install: true,
)
