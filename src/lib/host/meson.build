host_sources = files(
  'parcel.c',
  'room.c',
)

needs = [lib_base]
host_archive = static_library('host', host_sources, dependencies: needs)
lib_host = declare_dependency(link_with: host_archive, dependencies: needs)
