# The boot and the set-up, for space-admin and space-console. firstboot.h is its interface.
lib_firstboot = declare_dependency(
  link_with: static_library(
    'firstboot',
    'boot.c',
    'install.c',
    'setup.c',
    'status.c',
    'unattended.c',
    dependencies: lib_upgrade,
  ),
  dependencies: lib_upgrade,
)

dialog_source = files('console/dialog.c')
dialog_libraries = [dependency('libnewt'), dependency('slang')]
executable(
  'space-console',
  dialog_source,
  'console/main.c',
  'console/screens.c',
  'console/wizard.c',
  dependencies: [lib_firstboot, lib_daemon, dialog_libraries],
  install: true,
  install_dir: program_directory,
)

executable('space-claim', 'claim.c', dependencies: [lib_http, lib_ipc], install: true, install_dir: program_directory)
