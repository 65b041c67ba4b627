service_sources += files(
  'credentials.c',
  'egress.c',
  'policy_check.c',
)
