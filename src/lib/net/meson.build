net_sources = files(
  'relay.c',
)

needs = [lib_task, libssl]
net_archive = static_library('net', net_sources, dependencies: needs)
lib_net = declare_dependency(link_with: net_archive, dependencies: needs)
