service_sources += files(
  'credentials.c',
  'egress.c',
  'network_policy.c',
)
