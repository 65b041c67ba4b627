service_sources += files(
  'templates.c',
)
