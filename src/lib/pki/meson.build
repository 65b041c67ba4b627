pki_sources = files(
  'derive.c',
  'pair.c',
)

needs = [lib_base]
pki_archive = static_library('pki', pki_sources, dependencies: needs)
lib_pki = declare_dependency(link_with: pki_archive, dependencies: needs)
