egress_sources = files(
  'http.c',
  'seal.c',
  'sealed.c',
)

needs = [lib_db, lib_pki]
egress_archive = static_library('egress', egress_sources, dependencies: needs)
lib_egress = declare_dependency(link_with: egress_archive, dependencies: needs)
