service_sources += files(
  'action.c',
  'rate.c',
  'scopes.c',
  'tokens.c',
)
