executable(
  'space-hostd',
  'blob.c',
  'cgroup.c',
  'child.c',
  'command.c',
  'confine.c',
  'door.c',
  'filter.c',
  'gateway.c',
  'guard.c',
  'holds.c',
  'jail.c',
  'launch.c',
  'main.c',
  'netlink.c',
  'network.c',
  'pool.c',
  'transit.c',
  'tsc.c',
  'uid.c',
  'verbs.c',
  dependencies: [lib_daemon, dependency('libbtrfsutil'), dependency('libmnl'), dependency('libnftnl')],
  install: true,
  install_dir: program_directory,
)

# Static, since there is one for each VM and it should have few pages of its own. The sanitizers cannot link that way.
if get_option('b_sanitize') == 'none' and not get_option('fuzz')
  executable(
    'space-write-guard',
    'write_guard.c',
    include_directories: sources,
    dependencies: [jansson.partial_dependency(compile_args: true)],
    link_args: ['-static-pie'],
    install: true,
    install_dir: program_directory,
  )
endif
