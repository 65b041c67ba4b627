api_sources += files(
  'appliance.c',
  'metrics.c',
  'rack.c',
  'status.c',
  'warm_pools.c',
)
