service_sources += files(
  'audit_log.c',
  'bounded_keys.c',
  'feed.c',
  'keys.c',
  'organizations.c',
  'oversight.c',
  'password.c',
  'sign_in.c',
  'suspension.c',
  'usage.c',
  'users.c',
  'webhooks.c',
)
