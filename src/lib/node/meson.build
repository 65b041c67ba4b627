node_sources = files(
  'apply.c',
  'blockdev.c',
  'certificate.c',
  'disk.c',
  'hardware.c',
  'job.c',
  'member.c',
  'network.c',
  'node.c',
  'pool.c',
  'pool_change.c',
  'storage.c',
)

needs = [lib_host, lib_pki, lib_rack, lib_settings, libssl]
node_archive = static_library('node', node_sources, dependencies: needs)
lib_node = declare_dependency(link_with: node_archive, dependencies: needs)
