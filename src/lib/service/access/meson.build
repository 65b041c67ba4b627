service_sources += files(
  'rate.c',
  'scopes.c',
  'tokens.c',
)
