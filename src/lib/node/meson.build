node_sources = files(
  'apply.c',
  'blockdev.c',
  'certificate.c',
  'disk.c',
  'esp.c',
  'hardware.c',
  'job.c',
  'kernel.c',
  'layout.c',
  'member.c',
  'mirror_state.c',
  'mirror_system.c',
  'network.c',
  'node.c',
  'pool.c',
  'pool_change.c',
  'pool_scrub.c',
  'state.c',
  'storage.c',
)

needs = [lib_host, lib_pki, lib_rack, lib_settings, libssl]
node_archive = static_library('node', node_sources, dependencies: needs)
lib_node = declare_dependency(link_with: node_archive, dependencies: needs)
