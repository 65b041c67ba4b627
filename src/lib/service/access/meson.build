service_sources += files(
  'action.c',
  'audit_record.c',
  'bounds.c',
  'credential_set.c',
  'principal.c',
  'rate.c',
  'scopes.c',
  'stored_bounds.c',
  'tokens.c',
)
