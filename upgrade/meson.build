# Releases, backups and resets, for space-admin and firstboot/. upgrade.h and backup.h are its interface.
upgrade_dependencies = [lib_egress, lib_node, dependency('libarchive'), dependency('libbtrfsutil')]
lib_upgrade = declare_dependency(
  link_with: static_library(
    'upgrade',
    'backup.c',
    'bundle.c',
    'drain.c',
    'health.c',
    'reset.c',
    'restore.c',
    'slots.c',
    'upgrade.c',
    dependencies: upgrade_dependencies,
  ),
  dependencies: upgrade_dependencies,
)

install_subdir('migrations', install_dir: get_option('datadir') / 'space')
install_data('run-database', install_dir: program_directory)
