# Static, since it is built after the initrd's libraries were chosen. The sanitizers cannot link that way.
if get_option('b_sanitize') == 'none' and not get_option('fuzz')
  executable(
    'space-init',
    'disk.c',
    'drivers.c',
    'main.c',
    'netboot.c',
    include_directories: sources,
    link_with: base_archive,
    dependencies: dependency('jansson', static: true),
    link_args: ['-static-pie', '-Wl,--gc-sections'],
    install: true,
    install_dir: program_directory,
  )
endif
