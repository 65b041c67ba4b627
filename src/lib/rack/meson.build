rack_sources = files(
  'endpoint.c',
  'rack.c',
)

needs = [lib_ipc]
rack_archive = static_library('rack', rack_sources, dependencies: needs)
lib_rack = declare_dependency(link_with: rack_archive, dependencies: needs)
