service_sources += files(
  'admin.c',
  'metrics.c',
  'rack.c',
  'rack_nodes.c',
  'status.c',
  'warm_pools.c',
)
