api_sources += files(
  'audit.c',
  'error.c',
  'id.c',
  'match.c',
  'request.c',
  'revocation.c',
  'router.c',
  'schema.c',
  'trace.c',
)
