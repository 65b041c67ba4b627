space_setup = executable(
  'space-setup',
  'main.c',
  'migrate.c',
  'seal.c',
  dependencies: lib_daemon,
  install: true,
)

install_data('lock-tables.sql', install_dir: get_option('datadir') / 'space')
