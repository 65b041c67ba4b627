service_sources += files(
  'password.c',
)
