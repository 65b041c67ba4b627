api_sources += files(
  'audit.c',
  'feed.c',
  'keys.c',
  'limits.c',
  'usage.c',
  'users.c',
  'webhooks.c',
)
