api_sources += files(
  'audit.c',
  'match.c',
  'request.c',
  'revocation.c',
  'router.c',
  'trace.c',
)
