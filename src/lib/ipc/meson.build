ipc_sources = files(
  'admin_interface.c',
  'client.c',
  'host_interface.c',
  'interface.c',
  'server.c',
)

needs = [lib_task]
ipc_archive = static_library('ipc', ipc_sources, dependencies: needs)
lib_ipc = declare_dependency(link_with: ipc_archive, dependencies: needs)
