service_sources = files(
  'idempotency.c',
  'page.c', 
)
subdir('access')
subdir('account')
subdir('activity')
subdir('guest')
subdir('network')
subdir('node')
subdir('sandbox')
subdir('template')
subdir('volume')
subdir('workspace')

needs = [lib_agent, lib_aws, lib_egress, lib_host, lib_model, lib_netpolicy, dependency('libcrypt')]
service_archive = static_library('service', service_sources, dependencies: needs)
lib_service = declare_dependency(link_with: service_archive, dependencies: needs)
