service_sources += files(
  'credentials.c',
  'egress.c',
  'network_log.c',
  'network_policy.c',
  'placeholders.c',
  'profiles.c',
  'references.c',
  'settings.c',
)
