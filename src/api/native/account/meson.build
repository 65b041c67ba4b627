api_sources += files(
  'audit.c',
  'feed.c',
  'keys.c',
  'organizations.c',
  'usage.c',
  'users.c',
  'webhooks.c',
)
