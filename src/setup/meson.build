executable(
  'space-setup',
  'main.c',
  'migrate.c',
  dependencies: lib_daemon,
  install: true,
)
