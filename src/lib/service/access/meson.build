service_sources += files(
  'action.c',
  'audit_record.c',
  'credential_set.c',
  'principal.c',
  'rate.c',
  'scopes.c',
  'tokens.c',
)
