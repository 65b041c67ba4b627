netpolicy_sources = files(
  'address.c',
  'bindings.c',
  'ceiling.c',
  'config.c',
  'layer.c',
  'mask.c',
  'request.c',
  'rules.c',
  'target.c',
)
needs = [lib_egress, dependency('libcares')]
netpolicy_archive = static_library('netpolicy', netpolicy_sources, dependencies: needs)
lib_netpolicy = declare_dependency(link_with: netpolicy_archive, dependencies: needs)
