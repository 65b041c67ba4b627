api_sources += files(
  'activity.c',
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
