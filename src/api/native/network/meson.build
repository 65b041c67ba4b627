api_sources += files(
  'credentials.c',
  'egress.c',
  'policy.c',
)
