hostd_dependencies = [lib_daemon, dependency('libbtrfsutil'), dependency('libmnl'), dependency('libnftnl')]

# Apart from main.c, so that the unit tests can link it.
lib_hostd = declare_dependency(
  link_with: static_library(
    'hostd',
    'child.c',
    'isolation/cgroup.c',
    'isolation/confine.c',
    'isolation/disks.c',
    'isolation/uid.c',
    'launcher.c',
    'network/filter.c',
    'network/gateway.c',
    'network/namespace.c',
    'network/netlink.c',
    'network/tproxy.c',
    'pool/batch.c',
    'pool/blob.c',
    'pool/compact.c',
    'pool/compactor.c',
    'pool/extents.c',
    'pool/holds.c',
    'pool/merge.c',
    'pool/pool.c',
    'pool/ranges.c',
    'pool/replica.c',
    'verbs/arguments.c',
    'verbs/drives.c',
    'verbs/pool.c',
    'verbs/rack.c',
    'verbs/verbs.c',
    'verbs/vm.c',
    'vmm/command.c',
    'vmm/guard.c',
    'vmm/jail.c',
    'vmm/launch.c',
    'vmm/memory.c',
    'vmm/overlay.c',
    'vmm/spawn.c',
    'vmm/tsc.c',
    'vmm/usage.c',
    dependencies: hostd_dependencies,
  ),
  dependencies: hostd_dependencies,
)

executable('space-hostd', 'main.c', dependencies: lib_hostd, install: true, install_dir: program_directory)

# Static, since there is one for each VM and it should have few pages of its own. The sanitizers cannot link that way.
if get_option('b_sanitize') == 'none' and not get_option('fuzz')
  executable(
    'space-write-guard',
    'vmm/overlay.c',
    'vmm/write_guard.c',
    include_directories: sources,
    dependencies: [jansson.partial_dependency(compile_args: true)],
    link_args: ['-static-pie'],
    install: true,
    install_dir: program_directory,
  )
endif
